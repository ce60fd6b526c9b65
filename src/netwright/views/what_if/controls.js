// The what-if panel's control for each kind of input.
const DAY = 864e5
const CURVE_POINTS = 21

/** A slider and a box, for a number or a date. An empty box is a missing value. */
class NumberControl {
  constructor(input, changed) {
    const {name, kind, first, last} = (this.input = input)
    this.field = make("input", {type: kind, "aria-label": name, placeholder: "unknown"})
    if (kind === "number") this.field.step = "any"
    this.slider = make("input", {
      type: "range",
      min: 0,
      max: last - first,
      "aria-label": `${name}, slider`,
    })
    this.parts = [this.slider, this.field]
    this.ends = [first, last].map((steps) => this.at(steps))
    this.slider.oninput = () => changed(this.set(this.at(first + this.slider.valueAsNumber)))
    this.field.oninput = () => {
      const typed = this.field.valueAsNumber / (kind === "number" ? 1 : DAY)
      this.value = Number.isFinite(typed) ? typed : null
      if (this.value !== null) this.slider.value = typed / input.step - first
      changed()
    }
  }

  at = (steps) => Number((steps * this.input.step).toPrecision(15))
  reset = () => this.set(this.input.start === null ? null : this.at(this.input.start))
  place = (value) => (value - this.ends[0]) / (this.ends[1] - this.ends[0] || 1)

  set(value) {
    this.value = value
    if (value === null) {
      this.field.value = ""
      return
    }
    this.field.valueAsNumber = this.input.kind === "number" ? value : Math.round(value * DAY)
    this.slider.value = value / this.input.step - this.input.first
  }

  get isOutside() {
    const [low, high] = this.input.range
    return (
      this.value !== null &&
      (this.value < Math.min(low, this.ends[0]) || this.value > Math.max(high, this.ends[1]))
    )
  }

  text(value = this.value) {
    if (value === null) return "unknown"
    if (this.input.kind === "number") return writtenNumber(value, this.input.step)
    const [day, time] = new Date(Math.round(value * DAY)).toISOString().slice(0, -8).split("T")
    return {date: day, time}[this.input.kind] ?? `${day} ${time}`
  }

  get ticks() {
    const [low, high] = this.ends.map((end) => this.text(end).split(" ")[0])
    const first = [0, low, "start"]
    return (low + high).length > 30 ? [first] : [first, [1, high, "end"]]
  }

  /** Where to work out the curve. Dates keep their weekday and hour, or the curve would be ragged. */
  get samples() {
    const {first, last, period} = this.input,
      [low, high] = this.ends,
      now = this.value
    const count = Math.max(Math.min(CURVE_POINTS, last - first + 1), 2)
    let values = Array.from({length: count}, (_, at) =>
      this.at(first + Math.round(((last - first) * at) / (count - 1))),
    )
    if (now === null) return values
    if (period && high - low > 3 * period)
      values = values.map((x) => now + period * Math.round((x - now) / period))
    return [...new Set([now, ...values])].filter((x) => low <= x && x <= high).sort((a, b) => a - b)
  }
}

class CategoryControl {
  constructor(input, changed) {
    this.input = input
    this.field = make(
      "select",
      {"aria-label": input.name},
      ...input.texts.map((text) => make("option", {}, text)),
    )
    this.field.oninput = () => changed()
    this.parts = [this.field]
  }

  choose(label) {
    this.field.selectedIndex = this.input.labels.indexOf(label)
    this.field.oninput()
  }

  reset = () => (this.field.selectedIndex = this.input.start)
  text = (label = this.value) => this.input.texts[this.input.labels.indexOf(label)]
  place = (label) => (this.samples.indexOf(label) + 0.5) / this.samples.length

  get value() {
    return this.input.labels[this.field.selectedIndex]
  }

  get samples() {
    return [...new Set([...this.input.dots.map((at) => this.input.labels[at]), this.value])]
  }

  get ticks() {
    return this.input.ticks.map((text, at) => [(at + 0.5) / this.samples.length, text, "middle"])
  }
}
