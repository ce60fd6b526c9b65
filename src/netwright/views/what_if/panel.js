// A report's what-if panel. `reports/what_if.py` gives it the exported model, and its setup.
const [SHOWN_INPUTS, SHOWN_REASONS, SHOWN_OUTPUTS] = [12, 8, 5]

async function unpackModel(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))
  const source = new Blob([await new Response(stream).text()], {type: "text/javascript"})
  return import(URL.createObjectURL(source))
}

/** Runs a generator in slices, so that the page goes on responding. Gives null if it is outdated. */
async function inSlices(work, isOutdated = () => false) {
  for (let since = performance.now(); ;) {
    const {done, value} = work.next()
    if (done) return value
    if (performance.now() - since < 25) continue
    await new Promise((resume) => setTimeout(resume))
    if (isOutdated()) return null
    since = performance.now()
  }
}

/** Each input's Shapley value, by the walks and the method of `explain.contributions`. */
function* contributions(predict, row, {starts, orders, correction}, output) {
  const values = correction.map((each) => each[output])
  for (const [walk, start] of starts.entries()) {
    const first = predict(start)[output]
    for (const order of [orders[walk], orders[walk].toReversed()]) {
      let [point, before] = [[...start], first]
      for (const at of order.filter((each) => start[each] !== row[each])) {
        point[at] = row[at]
        const after = predict(point)[output]
        values[at] += (after - before) / (2 * starts.length)
        before = after
        yield
      }
    }
  }
  return values
}

class WhatIf {
  version = 0
  curves = new Map()

  constructor(root, setup, model) {
    Object.assign(this, {root, setup, model})
    const changed = () => this.update()
    this.controls = setup.inputs.map(
      (input) => new (input.kind === "category" ? CategoryControl : NumberControl)(input, changed),
    )
    this.pictures = this.controls.map(() =>
      make("svg", {viewBox: `0 0 ${CURVE.width} ${CURVE.height}`}),
    )
    const cards = setup.order.map((at) =>
      make(
        "div",
        {class: "setting"},
        make("h3", {}, setup.inputs[at].name),
        this.pictures[at],
        ...this.controls[at].parts,
      ),
    )
    const settings = make(
      "div",
      {class: "card inputs"},
      make("div", {class: "settings"}, ...cards.slice(0, SHOWN_INPUTS)),
    )
    if (cards.length > SHOWN_INPUTS) {
      const rest = cards.slice(SHOWN_INPUTS),
        summary = make("summary", {}, `${rest.length} more, which matter less`)
      settings.append(make("details", {}, summary, make("div", {class: "settings"}, ...rest)))
      settings.lastChild.ontoggle = changed
    }

    this.exposure = make("input", {type: "number", min: 0, step: "any"})
    this.choice = make("select", {}, ...setup.outputs.map((name) => make("option", {}, name)))
    this.exposure.oninput = this.choice.oninput = () => {
      this.range = null
      this.update()
    }
    const options = make("div", {class: "options"})
    if (setup.outputs.length > 1)
      options.append(make("label", {}, "Curves and reasons for", this.choice))
    if (setup.exposure) options.append(make("label", {}, setup.exposure.name, this.exposure))
    options.append(make("button", {type: "button"}, "Reset to typical values"))
    options.lastChild.onclick = () => this.reset()
    settings.prepend(options)

    this.answer = make("div", {class: "card outcome", role: "status"})
    this.reasons = make("div", {class: "card reasons"})
    root.append(make("div", {class: "results"}, this.answer, this.reasons), settings)
    this.reset()
  }

  reset() {
    for (const control of this.controls) control.reset()
    this.exposure.value = this.setup.exposure?.start ?? 1
    // Of two classes, the rest of the report follows the second.
    const {classifies, outputs} = this.setup
    const usual = () => (outputs.length === 2 ? 1 : this.decision(this.predict(this.row)))
    this.choice.selectedIndex = classifies ? usual() : 0
    this.range = null
    this.update()
  }

  get row() {
    return this.controls.map((control) => control.value)
  }

  /** The exposure, by which a rate is multiplied. */
  get amount() {
    return this.exposure.valueAsNumber > 0 ? this.exposure.valueAsNumber : 1
  }

  predict = (row) => this.model.predict(row).map((each) => each * this.amount)
  interval = (row) => this.model.predictInterval?.(row, {exposure: this.amount})

  decision(probabilities) {
    const {costs} = this.setup
    const risks = probabilities.map((own, given) =>
      costs
        ? probabilities.reduce((sum, each, truth) => sum + each * costs[truth][given], 0)
        : -own,
    )
    return risks.indexOf(Math.min(...risks))
  }

  written = (value, resolution) =>
    this.setup.classifies
      ? `${(100 * value).toFixed(resolution >= 0.01 ? 0 : 1)}%`
      : writtenNumber(value, resolution)

  async update() {
    this.version++
    this.showAnswer()
    this.drawCurves()
    if (this.root.ariaBusy === "true") return
    this.root.ariaBusy = "true"
    for (let begun; begun !== this.version;) {
      begun = this.version
      const {row, amount} = this,
        output = this.choice.selectedIndex
      // The curves are always finished, so that they follow a slider while it moves.
      const curves = await inSlices(this.workOutCurves(row, output))
      if (output === this.choice.selectedIndex && amount === this.amount) this.drawCurves(curves)
      const work = contributions(this.model.predict, row, this.setup, output)
      const values = await inSlices(work, () => begun !== this.version)
      if (begun === this.version)
        this.showReasons(
          values.map((value) => value * amount),
          output,
        )
    }
    this.root.ariaBusy = "false"
  }

  showAnswer() {
    const {outputs, classifies, costs, exposure} = this.setup,
      chosen = this.choice.selectedIndex
    const predictions = (this.predictions = this.predict(this.row)),
      parts = []
    const order = [...outputs.keys()].sort((a, b) =>
      classifies ? predictions[b] - predictions[a] : 0,
    )
    const shown = order.filter((at, rank) => rank < SHOWN_OUTPUTS || at === chosen)
    if (classifies) {
      const heading = costs ? "The answer that should cost least" : "The likeliest answer"
      parts.push(make("span", {}, heading), make("b", {}, outputs[this.decision(predictions)]))
      parts.push(
        make(
          "div",
          {class: "bars"},
          ...shown.map((at) => bar(outputs[at], this.written(predictions[at]), 0, predictions[at])),
        ),
      )
    } else {
      const [lows, highs] = this.interval(this.row) ?? []
      for (const at of shown) {
        const resolution = lows ? (highs[at] - lows[at]) / 20 : undefined
        const write = (value) => writtenNumber(value, resolution)
        const per = exposure ? `, when ${exposure.name} is ${this.amount}` : ""
        parts.push(
          make("span", {}, `Predicted ${outputs[at]}${per}`),
          make("b", {}, write(predictions[at])),
        )
        if (lows)
          parts.push(make("small", {}, `90% interval: ${write(lows[at])} to ${write(highs[at])}`))
      }
    }
    const outside = this.controls
      .filter((control) => control.isOutside)
      .map(({input}) => input.name)
    if (outside.length)
      parts.push(
        make(
          "p",
          {},
          `Beyond the data that the model learnt from, so do not rely on it: ${outside.join(", ")}.`,
        ),
      )
    this.answer.replaceChildren(...parts)
  }

  *workOutCurves(row, output) {
    const curves = new Map()
    for (const [at, control] of this.controls.entries()) {
      if (this.pictures[at].closest("details")?.open === false) continue
      curves.set(at, [])
      for (const x of control.samples) {
        const point = row.with(at, x),
          [lows, highs] = this.interval(point) ?? []
        curves
          .get(at)
          .push({x, y: this.predict(point)[output], low: lows?.[output], high: highs?.[output]})
        yield
      }
    }
    return curves
  }

  /** All share one scale, which only grows, so that it stays still while a slider moves. */
  drawCurves(fresh) {
    if (fresh) {
      const levels = [...fresh.values()]
        .flat()
        .flatMap(({y, low, high}) => [y, low ?? y, high ?? y])
      if (this.setup.classifies) levels.push(0, 1)
      const [low, high] = [Math.min, Math.max].map((end) => end(...levels, ...(this.range ?? [])))
      const room = high - low > 1e-9 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1
      Object.assign(this, {curves: fresh, range: [low - room, high + room]})
    }
    if (!this.range) return
    const now = this.predictions[this.choice.selectedIndex]
    const written = (value, step) =>
      step && Math.abs(value) >= 1e5 && step >= 1e3 ? compact(value) : this.written(value, step)
    for (const [at, points] of this.curves)
      this.pictures[at].replaceChildren(
        ...curveParts(this.controls[at], points, now, this.range, written),
      )
  }

  showReasons(values, output) {
    const total = (numbers) => numbers.reduce((sum, each) => sum + each, 0)
    const steps = values.map((value, at) => [
      `${this.setup.inputs[at].name}: ${this.controls[at].text()}`,
      value,
    ])
    steps.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]))
    if (steps.length > SHOWN_REASONS + 1) {
      const rest = steps.splice(SHOWN_REASONS)
      steps.push([`${rest.length} other inputs`, total(rest.map(([, value]) => value))])
    }
    const prediction = this.predictions[output],
      reach = Math.max(...steps.map(([, value]) => Math.abs(value)))
    // The same decimals on every line, so that the reader can add them up.
    const decimals = Math.min(
      Math.max(2 - Math.floor(Math.log10(reach || Math.abs(prediction) || 1)), 0),
      15,
    )
    const style = this.setup.classifies
      ? {style: "percent", minimumFractionDigits: 1}
      : {minimumFractionDigits: decimals, maximumFractionDigits: decimals}
    const write = (value, signDisplay) => value.toLocaleString("en-US", {...style, signDisplay})
    const name = this.setup.outputs[output],
      subject = this.setup.classifies ? `the probability of ${name}` : name
    this.reasons.replaceChildren(
      make(
        "header",
        {},
        make("h3", {}, "Why?"),
        make("p", {}, `How each input moves ${subject} away from the average prediction`),
      ),
      make(
        "div",
        {class: "bars"},
        bar("Average prediction", write(prediction - total(values), "negative")),
        ...steps.map(([text, value]) =>
          bar(text, write(value, "exceptZero"), 0.5, value / (2 * reach || 1)),
        ),
        bar("This prediction", write(prediction, "negative")),
      ),
    )
  }
}

for (const root of document.querySelectorAll(".what-if"))
  unpackModel(root.dataset.model).then(
    (model) => new WhatIf(root, JSON.parse(root.dataset.setup), model),
  )
