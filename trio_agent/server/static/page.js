import { Call } from "./call.js";
import { Captions, replyLatency, seconds } from "./captions.js";

const $ = (id) => document.getElementById(id);
const LABELS = { off: "Ready", connecting: "Connecting", initializing: "Starting", listening: "Listening", thinking: "Thinking", speaking: "Speaking" };
const BARS = 250; // Of 80 ms each.

let call = null;
let levels = [];

function setState(state) {
  document.body.dataset.state = state;
  $("state").textContent = LABELS[state] ?? state;
  $("talk").textContent = state === "off" ? "Talk" : "Hang up";
  $("mute").hidden = !call?.hasMicrophone;
}

function showLatency(latencies) {
  const sorted = [...latencies].sort((a, b) => a - b);
  const median = (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
  $("last-latency").textContent = sorted.length ? seconds(latencies.at(-1)) : "–";
  $("median-latency").textContent = sorted.length ? seconds(median) : "–";
}

function showLevels(peaks) {
  const side = document.body.dataset.state === "speaking" ? peaks.agent : peaks.user;
  $("orb").style.setProperty("--level", Math.sqrt(side).toFixed(2));
  const last = levels.at(-1);
  if (!last || last.full) return levels.push(peaks);
  Object.assign(last, { user: Math.max(last.user, peaks.user), agent: Math.max(last.agent, peaks.agent), full: true });
  levels = levels.slice(-BARS);
  drawLevels();
}

function drawLevels() {
  const canvas = $("levels");
  const width = (canvas.width = canvas.clientWidth * devicePixelRatio);
  const lane = (canvas.height = canvas.clientHeight * devicePixelRatio) / 2;
  const pen = canvas.getContext("2d");
  const colour = (name) => getComputedStyle(canvas).getPropertyValue(`--${name}`);
  ["user", "agent"].forEach((side, row) => {
    const middle = (row + 0.5) * lane;
    pen.fillStyle = colour("line");
    pen.fillRect(0, middle - 0.5, width, 1);
    pen.fillStyle = colour(side);
    levels.forEach((peaks, at) => {
      const height = peaks[side] < 0.01 ? 0 : Math.sqrt(peaks[side]) * lane * 0.95;
      pen.fillRect((at * width) / BARS, middle - height / 2, (width / BARS) * 0.65, height);
    });
  });
}

function start({ microphone }) {
  const captions = new Captions($("captions"));
  const latencies = [];
  levels = [];
  $("notice").textContent = microphone ? "" : "The microphone is off for this call.";
  $("cuts").textContent = 0;
  $("mute").ariaPressed = false;
  showLatency(latencies);
  call = new Call({
    levels: showLevels,
    notice: (text) => ($("notice").textContent = text),
    event(event) {
      captions.show(event);
      if (event.type === "agent_state_changed") setState(event.new_state);
      if (event.type === "playback_finished" && event.interrupted) $("cuts").textContent++;
      const latency = event.type === "conversation_item_added" ? replyLatency(event.item) : undefined;
      if (latency === undefined) return;
      latencies.push(latency);
      showLatency(latencies);
    },
    ended(why, unsent) {
      call = null;
      $("notice").textContent = why;
      $("text").value ||= unsent.map((message) => message.text).join(" ");
      $("orb").style.setProperty("--level", 0);
      setState("off");
    },
  });
  setState("connecting");
  call.open({ microphone });
}

$("talk").onclick = () => (call ? call.hangUp() : start({ microphone: true }));

$("mute").onclick = () => {
  const muted = $("mute").ariaPressed !== "true";
  $("mute").ariaPressed = muted;
  call?.mute(muted);
};

$("typing").onsubmit = (submission) => {
  submission.preventDefault();
  const text = $("text").value.trim();
  if (!text) return;
  $("text").value = "";
  if (!call) start({ microphone: false });
  if (call) call.send({ type: "text", text });
  else $("text").value = text;
};

addEventListener("resize", drawLevels);
drawLevels();
