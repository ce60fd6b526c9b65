// What we add to BokehJS, for saved pages and the live scope alike.
"use strict"

/** Four digits that count, or more to show a change of `resolution`, and an exponent only at extremes. */
function writtenNumber(value, resolution = Infinity) {
  const size = Math.abs(value)
  if (!(size < 1e15) || (size && size < 1e-9)) return value.toPrecision(4)
  const decimals = Math.min(Math.max(Math.ceil(-Math.log10(resolution)), 0), 15)
  return value.toLocaleString("en-US", {
    maximumSignificantDigits: 4,
    maximumFractionDigits: decimals,
    roundingPriority: "morePrecision",
  })
}

// Bokeh's tips would write 251,300 as 2.513e+5. Its own hook needs `eval`, which the scope forbids.
Bokeh.require("core/util/templating").DEFAULT_FORMATTERS.basic = (value, _, {glyph_view}) => {
  if (typeof value !== "number") return String(value)
  const {x_range, y_range} = glyph_view.renderer.plot_view.model
  const axis = [y_range, x_range].find((range) => range.min <= value && value <= range.max)
  return writtenNumber(value, axis && (axis.max - axis.min) / 100)
}

// Under two decades or so, Bokeh's logarithmic ticks are evenly spaced, and crowd at the top.
const logTicker = Bokeh.require("models/tickers/log_ticker").LogTicker.prototype
const usualTicks = logTicker.get_ticks_no_defaults
logTicker.get_ticks_no_defaults = function (low, high, ...rest) {
  if (!(low > 0 && high > 5 * low && high < 100 * low))
    return usualTicks.call(this, low, high, ...rest)
  const first = 10 ** Math.floor(Math.log10(low))
  const ticks = [1, 2, 5, 10, 20, 50, 100, 200, 500].map((factor) => factor * first)
  return {major: ticks.filter((tick) => low <= tick && tick <= high), minor: []}
}

/** Draws a figure from `json_item`, and shows its glyphs of `theme.for_widths` as its width allows. */
async function embedFigure(item, holder) {
  const [view] = (await Bokeh.embed.embed_item(item, holder)).roots
  const plot = view.model,
    margins = {left: plot.min_border_left, right: plot.min_border_right}
  const sources = new Map(plot.renderers?.map(({data_source}) => [data_source?.name, data_source]))
  const pixels = (name) => (name ? sources.get(name).data.pixels.reduce((a, b) => a + b, 0) : 0)
  const adapt = () => {
    for (const renderer of plot.renderers) {
      const {least, most, margin, beyond} = renderer.glyph?.tags[0] ?? {}
      const width = view.bbox.width - pixels(beyond)
      if (most !== undefined) renderer.visible = least <= width && width < most
      if (margin) plot[`min_border_${margin}`] = renderer.visible ? margins[margin] : 14
    }
  }
  if (plot.renderers) {
    plot.properties.outer_width.change.connect(adapt)
    for (const source of sources.values()) if (source?.data?.pixels) source.change.connect(adapt)
    adapt()
  }
  return view
}
