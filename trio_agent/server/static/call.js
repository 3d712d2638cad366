// One call: the microphone, and a connection to the server. It knows nothing of the page.

import { SocketConnection } from "./socket.js";
import { WebRTCConnection } from "./webrtc.js";

const ANSWER_TIMEOUT = 45_000;
const GOODBYE_TIMEOUT = 2_000;

export class Call {
  #listeners; #microphone; #connection; #timer;
  #started = false;
  #ended = false;
  #waiting = [];

  /** `listeners` has `event(event)`, `levels({user, agent})`, `notice(text)` and `ended(why)`. */
  constructor(listeners) {
    this.#listeners = listeners;
  }

  async open({ microphone }) {
    if (!window.isSecureContext) return this.#end("Audio needs HTTPS, or an address on localhost.");
    if (microphone) await this.#openMicrophone();
    if (this.#ended) return this.#stopMicrophone();
    this.#timer = setTimeout(() => this.#end("The server did not answer."), ANSWER_TIMEOUT);
    const wanted = new URLSearchParams(location.hash.slice(1)).get("transport");
    const kinds = wanted === "websocket" ? [SocketConnection] : [WebRTCConnection, SocketConnection];
    const listeners = {
      event: (event) => this.#take(event),
      levels: (peaks) => this.#ended || this.#listeners.levels(peaks),
      closed: (why) => this.#end(why),
    };
    try {
      for (const Kind of kinds) {
        this.#connection = new Kind(listeners);
        if ((await this.#connection.open(this.#microphone)) || this.#ended) break;
      }
    } catch (error) {
      this.#end(error.message);
    }
  }

  get hasMicrophone() {
    return Boolean(this.#microphone);
  }

  send(message) {
    if (this.#started) this.#connection.send(message);
    else this.#waiting.push(message);
  }

  mute(muted) {
    this.#microphone?.getAudioTracks().forEach((track) => (track.enabled = !muted));
  }

  /** The call is over at once. The server gets a moment more, to say what was heard last. */
  hangUp() {
    if (!this.#started) return this.#end("");
    this.#connection.send({ type: "hang_up" });
    this.#connection.silence();
    this.#end("", GOODBYE_TIMEOUT);
  }

  async #openMicrophone() {
    const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: true, autoGainControl: true };
    try {
      this.#microphone = await navigator.mediaDevices.getUserMedia({ audio });
    } catch (error) {
      if (!this.#ended) this.#listeners.notice(`No microphone (${error.message}). You can still type.`);
    }
  }

  #stopMicrophone() {
    this.#microphone?.getTracks().forEach((track) => track.stop());
  }

  #take(event) {
    if (event.type === "call_started") {
      clearTimeout(this.#timer);
      this.#started = true;
      this.#waiting.splice(0).forEach((message) => this.send(message));
    }
    this.#listeners.event(event);
  }

  #end(why, linger = 0) {
    clearTimeout(this.#timer);
    this.#stopMicrophone();
    if (linger) this.#timer = setTimeout(() => this.#connection.close(), linger);
    else this.#connection?.close();
    if (this.#ended) return;
    this.#ended = true;
    this.#listeners.ended(why);
  }
}
