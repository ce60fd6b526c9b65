// Draws a saved page's figures, and drives its films.
const plots = new Map()
let turn = Promise.resolve()
for (const item of document.querySelectorAll(".plot > script")) {
  // One after another, so that the top of a long page is drawn and scrolls while the rest follows.
  const draw = () => Bokeh.embed.embed_item(JSON.parse(item.textContent), item.parentElement)
  const drawn = turn.then(draw)
  plots.set(item.parentElement, drawn)
  turn = Promise.allSettled([drawn]).then(() => new Promise((resume) => setTimeout(resume)))
}

for (const film of document.querySelectorAll(".film")) {
  const [button, slider, count] = film.querySelectorAll("button, input, output")
  let timer = null
  const show = async () => {
    count.value = slider.dataset.counts.split(" ")[slider.value]
    for (const place of film.querySelectorAll(".plot"))
      for (const view of (await plots.get(place)).roots) view.model.tags = [slider.valueAsNumber]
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
