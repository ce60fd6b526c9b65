// Asks the server for frames and puts them on the page. All text goes in as text.
"use strict"

const $ = (selector) => document.querySelector(selector)
const socket = new WebSocket(`ws://${location.host}/ws`)
const controls = document.querySelectorAll("[name]:not(meta)")
const plots = new Map()
let askedAt = 0

function send(name, value = "") {
  if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify([name, String(value)]))
}

function ask() {
  askedAt = performance.now()
  send("frame")
}

function write(element, text) {
  if (element.textContent !== text) element.textContent = text
}

function showNotice({text, is_error}) {
  write($("#notice"), text)
  $("footer").classList.toggle("error", is_error)
}

function showReadouts(readouts) {
  const list = $("#readouts"), texts = Object.entries(readouts).flat()
  if (list.children.length !== texts.length)
    list.replaceChildren(...texts.map((_, at) => document.createElement(at % 2 ? "dd" : "dt")))
  texts.forEach((text, at) => write(list.children[at], text))
}

function showControls(states, obeyed) {
  const focused = document.activeElement
  for (const control of controls) {
    const state = states[control.name], key = JSON.stringify([state, obeyed])
    if (key === control.shown || control.isEdited) continue
    control.shown = key
    control.hidden = !state
    if (!state) continue
    control.disabled = !state.enabled
    control.setAttribute("aria-invalid", state.is_refused)
    if (control.options && JSON.stringify(state.options) !== control.listed) {
      control.listed = JSON.stringify(state.options)
      control.replaceChildren(...state.options.map((text) => new Option(text, text)))
    }
    control.value = state.value
  }
  // Run and Pause take turns, and the space bar should go on working.
  if (focused.hidden && focused.matches(".primary")) $(".primary:not([hidden])").focus()
}

async function draw(id, item) {
  const holder = document.createElement("div"), old = plots.get(id)
  $(`#${id} .plot`).append(holder)
  const view = await embedFigure(item, holder)
  const doc = view.model.document, points = doc.get_model_by_name("points")
  plots.set(id, {view, doc, holder})
  points?.selected.properties.indices.change.connect(() => {
    const [index] = points.selected.indices
    send("row", index === undefined ? "" : points.get_column("row")[index])
  })
  if (old) {
    old.doc.clear()
    old.holder.remove()
    Bokeh.documents.splice(Bokeh.documents.indexOf(old.doc), 1)
  }
}

function update(id, sources, buffers) {
  const {doc} = plots.get(id)
  const events = Object.entries(sources).map(([name, columns]) => ({
    kind: "ColumnDataChanged",
    model: {id: doc.get_model_by_name(name).id},
    attr: "data",
    data: {type: "map", entries: Object.entries(columns)},
  }))
  doc.apply_json_patch({events}, buffers)
}

function unpack(message) {
  let end = new Uint8Array(message).indexOf(10) + 1
  const [frame, sizes] = JSON.parse(new TextDecoder().decode(message.slice(0, end)))
  return [frame, new Map(sizes.map((size, at) => [String(at), message.slice(end, (end += size))]))]
}

function download(base64) {
  const file = new Blob([Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0))])
  const link = document.createElement("a")
  Object.assign(link, {href: URL.createObjectURL(file), download: "model.nw"}).click()
}

for (const control of controls) {
  control.addEventListener("input", () => (control.isEdited = true))
  control.addEventListener("blur", () => (control.isEdited = false))
  control.addEventListener(control.type === "submit" ? "click" : "change", () => {
    control.isEdited = false
    send(control.name, control.value)
  })
}

socket.binaryType = "arraybuffer"
socket.onopen = ask
socket.onmessage = async ({data}) => {
  const [frame, buffers] = unpack(data)
  if (frame.file) return download(frame.file)
  write($("#title"), frame.title)
  showNotice(frame.notice)
  showReadouts(frame.readouts)
  showControls(frame.controls, frame.obeyed)
  for (const [id, panel] of Object.entries(frame.panels)) {
    write($(`#${id} h3`), panel.title)
    write($(`#${id} p`), panel.caption)
    $(`#${id} p`).title = panel.caption // It may be cut short.
    if (panel.item) await draw(id, panel.item)
    else update(id, panel.data, buffers)
  }
  // A hidden tab is given no animation frames, and so costs the training nothing.
  requestAnimationFrame(() => setTimeout(ask, askedAt + 1000 * frame.period - performance.now()))
}
socket.onclose = () => {
  showNotice({text: "The scope has ended. This is its last picture.", is_error: true})
  for (const control of controls) control.disabled = true
}
