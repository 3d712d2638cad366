// Draws the conversation from the server's events. Words only ever become text nodes.

export const seconds = (value) => `${value.toFixed(2)} s`;
const plain = (reason) => reason.replaceAll("_", " ");
const STAGES = {
  end_of_turn_delay: "end of turn",
  on_user_turn_completed_delay: "hook",
  tool_delay: "tools",
  llm_node_ttft: "LLM",
  first_sentence_delay: "first sentence",
  tts_node_ttfb: "TTS",
  playback_delay: "waiting to play",
};

/** How long the caller waited for this item, unless it answers nothing, as a greeting does. */
export function replyLatency({ role, metrics }) {
  const isReply = role === "assistant" && (metrics.end_of_turn_delay || metrics.llm_node_ttft);
  return isReply ? metrics.e2e_latency : undefined;
}

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

export class Captions {
  #list;
  #speeches = new Map();
  #items = new Map();
  #user = null;
  #finals = [];
  #reply = null;

  constructor(list) {
    this.#list = list;
    list.replaceChildren();
  }

  show(event) {
    const list = this.#list;
    const following = list.scrollHeight - list.scrollTop - list.clientHeight < 60;
    this.#apply(event);
    if (following) list.scrollTop = list.scrollHeight;
  }

  #apply(event) {
    switch (event.type) {
      case "user_input_transcribed": return this.#hear(event);
      case "user_turn_dropped": return this.#settleUser(event.transcript, "dropped", `not answered: ${plain(event.reason)}`);
      case "conversation_item_added": return this.#addItem(event.item);
      case "conversation_item_updated": return this.#updateItem(event.item);
      case "playback_started": return this.#speech(event.speech_id);
      case "agent_transcript": return this.#speech(event.speech_id).firstChild.append(event.text);
      case "playback_paused": return this.#mark(event, "paused");
      case "playback_resumed": return this.#mark(event, "resumed");
      case "playback_finished": return event.interrupted && this.#mark(event, "cut");
      case "tool_started": return this.#aside(`Using ${plain(event.name)}`);
      case "dtmf_received": return this.#aside(`Key ${event.digit}`);
      case "error": return this.#aside(`Error in ${event.source}: ${event.message}`);
      case "close": return this.#aside(`Call ended: ${plain(event.reason)}`);
    }
  }

  #turn(className) {
    const turn = this.#list.appendChild(element("div", `turn ${className}`));
    turn.append(element("p"), element("small"));
    return turn;
  }

  #aside(text) {
    this.#list.append(element("div", "aside", text));
  }

  #speech(id) {
    if (!this.#speeches.has(id)) this.#speeches.set(id, this.#turn("agent"));
    return (this.#reply = this.#speeches.get(id));
  }

  #mark({ speech_id, reason }, kind) {
    this.#speech(speech_id).firstChild.append(element("mark", kind, `${kind}: ${plain(reason)}`));
  }

  #hear({ transcript, is_final }) {
    const text = [...this.#finals, transcript].join(" ").trim();
    if (is_final) this.#finals.push(transcript);
    if (text) (this.#user ??= this.#turn("user live")).firstChild.textContent = text;
  }

  #settleUser(text, className = "", note = "") {
    const turn = this.#user ?? (text ? this.#turn("user") : null);
    [this.#user, this.#finals] = [null, []];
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
    if (!turn.firstChild.textContent) turn.firstChild.textContent = item.text;
    if (replyLatency(item) === undefined) return;
    const stages = Object.entries(STAGES).filter(([key]) => item.metrics[key] >= 0.01);
    const parts = stages.map(([key, name]) => `${name} ${seconds(item.metrics[key])}`);
    turn.lastChild.textContent = [`Replied in ${seconds(item.metrics.e2e_latency)}`, ...parts].join(" · ");
  }

  #updateItem({ id, text }) {
    const turn = this.#items.get(id);
    if (turn) turn.firstChild.textContent = text;
    this.#settleUser("");
  }
}
