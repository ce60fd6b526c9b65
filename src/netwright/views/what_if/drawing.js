// The elements, curves and bars of the what-if panel.
const CURVE = {width: 240, height: 116, left: 46, right: 10, top: 8, bottom: 18}

/** An element with attributes and children. Texts stay texts. */
function make(tag, attributes = {}, ...children) {
  const space = ["svg", "path", "circle", "text", "title"].includes(tag) ? "2000/svg" : "1999/xhtml"
  const element = document.createElementNS(`http://www.w3.org/${space}`, tag)
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value)
  element.append(...children)
  return element
}

/** A few round values between the ends. */
function roundTicks([low, high]) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 5))
  const step = unit * [1, 2, 5, 10].find((factor) => (high - low) / (unit * factor) <= 5)
  const first = Math.ceil(low / step)
  return [
    Array.from({length: Math.floor(high / step) - first + 1}, (_, at) => (first + at) * step),
    step,
  ]
}

/** The parts of one control's curve. Each point has an input x, a prediction y, and maybe an interval. */
function curveParts(control, points, now, range, written) {
  const {width, height, left, right, top, bottom} = CURVE
  const across = (share) => left + share * (width - left - right),
    X = (x) => across(control.place(x))
  const Y = (y) =>
    height - bottom - ((y - range[0]) / (range[1] - range[0])) * (height - top - bottom)
  const through = (key, some = points) =>
    some.map((point) => `${X(point.x)},${Y(point[key])}`).join("L")
  const [levels, step] = roundTicks(range),
    hasBand = points[0].low !== undefined
  const parts = levels.flatMap((level) => [
    make("path", {class: "grid", d: `M${left},${Y(level)}H${width - right}`}),
    make("text", {x: left - 4, y: Y(level) + 3, "text-anchor": "end"}, written(level, step)),
  ])
  for (const [share, text, anchor] of control.ticks)
    parts.push(make("text", {x: across(share), y: height - 4, "text-anchor": anchor}, text))
  if (control instanceof CategoryControl) {
    for (const {x, y, low, high} of points.filter((point) => control.samples.includes(point.x))) {
      if (hasBand) parts.push(make("path", {class: "span", d: `M${X(x)},${Y(low)}V${Y(high)}`}))
      const tip = make("title", {}, `${control.text(x)} gives ${written(y)}`)
      parts.push(make("circle", {class: "dot", cx: X(x), cy: Y(y), r: 3.5}, tip))
      parts.at(-1).onclick = () => control.choose(x)
    }
  } else {
    if (hasBand)
      parts.push(
        make("path", {
          class: "band",
          d: `M${through("low")}L${through("high", points.toReversed())}Z`,
        }),
      )
    parts.push(make("path", {class: "line", d: `M${through("y")}`}))
  }
  if (control.value !== null && !control.isOutside)
    parts.push(make("circle", {class: "now", cx: X(control.value), cy: Y(now), r: 4.5}))
  return parts
}

const compact = (value) =>
  value.toLocaleString("en-US", {notation: "compact", maximumSignificantDigits: 5})

/** A name and a number, over a bar from `origin`. Lengths are shares of the width, and may be negative. */
function bar(name, number, origin, length) {
  const line = make("div", {}, make("span", {}, name), make("output", {}, number))
  if (length === undefined) return line
  const style = `margin-left: ${100 * Math.min(origin, origin + length)}%; width: ${100 * Math.abs(length)}%`
  line.append(make("i", {class: length < 0 ? "lowers" : "raises", style}))
  return line
}
