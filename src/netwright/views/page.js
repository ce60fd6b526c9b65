// Draws a saved page's figures, lays them out for paper, and drives its films.
const plots = new Map()
let turn = Promise.resolve()
for (const item of document.querySelectorAll(".plot > script")) {
  // One after another, so that the top of a long page is drawn and scrolls while the rest follows.
  const drawn = turn.then(() => draw(JSON.parse(item.textContent), item.parentElement))
  plots.set(item.parentElement, drawn)
  turn = Promise.allSettled([drawn]).then(() => new Promise((resume) => setTimeout(resume)))
}

async function draw(item, holder) {
  const view = await embedFigure(item, holder)
  if (view.model.toolbar?.tools.some((tool) => tool.type === "BoxZoomTool")) offerZoom(view, holder)
  return view
}

function offerZoom(view, holder) {
  const button = document.createElement("button")
  Object.assign(button, {
    type: "button",
    className: "unzoom",
    textContent: "Zoom out",
    hidden: true,
  })
  button.onclick = holder.ondblclick = () => view.reset()
  view.model.on_event("rangesupdate", () => (button.hidden = false))
  view.model.on_event("reset", () => (button.hidden = true))
  holder.append(button)
  holder.classList.add("zooms")
  // A finger that moves up or down must still scroll the page.
  view.canvas_view.events_el.style.touchAction = "pan-y pinch-zoom"
}

// A browser prints a canvas as it was last drawn, and runs no script once it has the paper's width.
// So the page takes that width first, and each figure is drawn anew before this event returns.
const folded = []
addEventListener("beforeprint", () => {
  const texts = new Set()
  for (const details of document.querySelectorAll("details:not(.what-if *)")) {
    // Charts often share a list of full names, which is printed once.
    details.classList.toggle("screen-only", texts.has(details.textContent))
    texts.add(details.textContent)
    if (!details.open) folded.push(details)
    details.open = true
  }
  document.body.classList.add("paper")
  for (const view of Bokeh.index.roots.filter((each) => each.compute_layout)) {
    // The first pass finds the width, and the second the height of a key that wraps at that width.
    for (let pass = 0; pass < 2; pass++) {
      for (const part of view.renderer_views?.values() ?? []) part.update_bbox?.()
      view.compute_layout()
    }
    view.paint?.()
    // Chromium prints the clear parts of a freshly drawn canvas in white, over the layer below.
    view.canvas_view?.overlays.el.style.setProperty("mix-blend-mode", "multiply")
  }
})
addEventListener("afterprint", () => {
  for (const details of folded.splice(0)) details.open = false
  document.body.classList.remove("paper")
})

for (const film of document.querySelectorAll(".film")) {
  const [button, slider, count] = film.querySelectorAll("button, input, output")
  let timer = null
  const show = async () => {
    count.value = slider.dataset.counts.split(" ")[slider.value]
    for (const place of film.querySelectorAll(".plot"))
      (await plots.get(place)).model.tags = [slider.valueAsNumber]
  }
  const pause = () => {
    clearInterval(timer)
    timer = null
    button.textContent = "Play"
  }
  const advance = () => {
    slider.stepUp()
    show()
    if (slider.value === slider.max) pause()
  }
  button.onclick = () => {
    if (timer) return pause()
    if (slider.value === slider.max) slider.value = 0
    show()
    button.textContent = "Pause"
    timer = setInterval(advance, slider.dataset.pace)
  }
  slider.oninput = () => {
    pause()
    show()
  }
}
