// Draws one call from the server's events. Words only ever become text nodes.

import { sentence } from "./server.js";

export const seconds = (value) => `${value.toFixed(2)} s`;
const plain = (name) => name.replaceAll("_", " ");
const LATENCY_PARTS = {
  "end_of_turn_delay": "end of turn",
  "on_user_turn_completed_delay": "turn hook",
  "tool_delay": "tools",
  "handoff_delay": "handoff",
  "error_delay": "errors",
  "llm_node_ttft": "LLM",
  "first_sentence_delay": "first sentence",
  "tts_node_ttfb": "TTS",
  "playback_delay": "playback"
};
const REASONS = {
  user_speech: "you made a sound",
  transcript: "you said something",
  overlap_detector: "you seemed to cut in",
  real_words: "you said something",
  overlap_too_long: "you went on talking",
  backchannel: "it only showed that you were listening",
  too_few_words: "it was too short",
  protected: "the agent had to finish first",
  cleared: "the agent set it aside",
  queue_full: "too much was waiting for an answer",
  user_speaking: "you may be speaking",
  user_silent: "you fell silent",
  false_interruption: "no words came",
  user_words: "you spoke",
  user_turn: "you spoke",
  keypad: "you pressed a key",
  typed_text: "you typed",
  turn_amended: "you had said more",
  application: "the agent stopped itself",
  closed: "the call ended",
  llm_failed: "the model failed",
  tts_failed: "the voice failed",
  say_failed: "the speech failed",
};
const ENDINGS = {
  idle: "Call ended, as nothing was said for too long",
  max_duration: "Call ended at its time limit",
  server_shutdown: "Call ended, as the server is shutting down",
  error: "Call ended by an error",
  transferred: "Call transferred",
};
const because = (reason) => REASONS[reason] ?? plain(reason);

/** From the caller's last word to this item's first sound, unless it ended no wait. */
export function callerWait({ role, metrics }) {
  return role === "assistant" && "handoff_delay" in metrics ? metrics.e2e_latency : undefined;
}

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

/** The words of a bubble become `text`, and its marks keep their places. */
function rewrite(bubble, text) {
  const nodes = [...bubble.childNodes].filter((node) => node instanceof Text);
  if (!nodes.length) return bubble.prepend(text);
  for (const node of nodes) {
    const length = node === nodes.at(-1) ? text.length : node.length;
    [node.data, text] = [text.slice(0, length), text.slice(length)];
  }
}

export class Captions {
  #log;
  #list = element("div", "call");
  #speeches = new Map();
  #items = new Map();
  #typed = [];
  #user = null;
  #finals = [];
  #reply = null;
  #lastAsked = null;
  #ending = null;

  /** Earlier calls stay in `log`. It follows new words unless the reader has scrolled back. */
  constructor(log) {
    this.#log = log;
    log.append(this.#list);
  }

  show(event) {
    this.#follow(() => this.#apply(event));
  }

  /** Shown at once, and faint until the server has stored it. */
  type(text) {
    const turn = this.#turn("user live");
    turn.firstChild.textContent = text;
    this.#typed.push(turn);
    this.#log.scrollTop = this.#log.scrollHeight;
  }

  /** Returns the typed messages that the server never took. */
  end() {
    const lost = this.#typed.splice(0);
    lost.forEach((turn) => turn.remove());
    if (this.#list.childElementCount) this.#follow(() => this.#noteEnd());
    return lost.map((turn) => turn.firstChild.textContent);
  }

  #follow(change) {
    const log = this.#log;
    const following = log.scrollHeight - log.scrollTop - log.clientHeight < 60;
    change();
    if (following) log.scrollTop = log.scrollHeight;
  }

  #apply(event) {
    switch (event.type) {
      case "user_input_transcribed": return this.#hear(event);
      case "user_turn_dropped": return this.#settleUser(event.transcript, "dropped", `Not answered: ${because(event.reason)}`);
      case "conversation_item_added": return this.#addItem(event.item);
      case "conversation_item_updated": return this.#updateItem(event.item);
      case "metrics_collected": return this.#noteRequest(event.metrics);
      case "playback_started": return this.#speech(event.speech_id);
      case "agent_transcript": return this.#speech(event.speech_id).firstChild.append(event.text);
      case "playback_paused": return this.#mark(event, "paused");
      case "playback_resumed": return this.#mark(event, "resumed");
      case "playback_finished": return event.interrupted && this.#cut(event);
      case "tool_started": return this.#useTool(event.name);
      case "dtmf_received": return this.#aside(`Key ${event.digit}`);
      case "error": return this.#aside(sentence(event.message || "something went wrong"));
      case "close": return this.#noteEnd(event.reason);
    }
  }

  #add(node) {
    return this.#list.insertBefore(node, this.#ending);
  }

  #turn(className) {
    const turn = this.#add(element("div", `turn ${className}`));
    turn.append(element("p"), element("small"));
    return turn;
  }

  #aside(text) {
    return this.#add(element("div", "aside", text));
  }

  #noteEnd(reason) {
    this.#ending ??= this.#aside("Call ended");
    if (Object.hasOwn(ENDINGS, reason)) this.#ending.textContent = ENDINGS[reason];
  }

  #place(id) {
    if (!this.#speeches.has(id)) this.#speeches.set(id, this.#turn("agent"));
    return this.#speeches.get(id);
  }

  #speech(id) {
    return (this.#reply = this.#place(id));
  }

  #noteRequest({ type, speech_id }) {
    if (type === "llm_metrics" && !["probe", "ask"].includes(speech_id)) this.#lastAsked = speech_id;
  }

  // A tool starts before the words that led to it are spoken, so they get their place first.
  #useTool(name) {
    if (this.#lastAsked) this.#place(this.#lastAsked);
    this.#aside(`Using ${plain(name)}`);
  }

  #mark({ speech_id, reason }, kind) {
    this.#speech(speech_id).firstChild.append(element("mark", kind, `${kind}: ${because(reason)}`));
  }

  // A word is shown as it begins, so the last may not count as heard. History then has the say.
  #cut(event) {
    const bubble = this.#speech(event.speech_id).firstChild;
    const last = [...bubble.childNodes].findLast((node) => node instanceof Text);
    if (last) last.data = last.data.replace(/\s*\S*$/, "");
    this.#mark(event, "cut");
  }

  #hear({ transcript, is_final }) {
    const text = [...this.#finals, transcript].join(" ").trim();
    if (is_final) this.#finals.push(transcript);
    if (text) (this.#user ??= this.#turn("user live")).firstChild.textContent = text;
  }

  #settleUser(text, className = "", note = "") {
    // A hook may have changed a typed message, which still comes in its order.
    const same = this.#typed.findIndex((turn) => turn.firstChild.textContent === text);
    let turn = text && (same >= 0 || !this.#user) ? this.#typed.splice(Math.max(same, 0), 1)[0] : null;
    if (!turn) [turn, this.#user, this.#finals] = [this.#user ?? (text ? this.#turn("user") : null), null, []];
    if (!text) return turn?.remove();
    turn.className = `turn user ${className}`;
    [turn.firstChild.textContent, turn.lastChild.textContent] = [text, note];
    return turn;
  }

  #addItem(item) {
    if (item.role === "user") this.#items.set(item.id, this.#settleUser(item.text));
    if (item.role !== "assistant") return;
    const turn = this.#reply ?? this.#turn("agent");
    this.#reply = null;
    rewrite(turn.firstChild, item.text);
    if (callerWait(item) === undefined) return;
    const counted = Object.entries(LATENCY_PARTS).filter(([key]) => item.metrics[key] >= 0.01);
    const parts = counted.map(([key, name]) => `${name} ${seconds(item.metrics[key])}`);
    turn.lastChild.textContent = [`Replied in ${seconds(callerWait(item))}`, ...parts].join(" · ");
  }

  #updateItem({ id, text }) {
    const turn = this.#items.get(id);
    if (turn) turn.firstChild.textContent = text;
    this.#settleUser("");
  }
}
