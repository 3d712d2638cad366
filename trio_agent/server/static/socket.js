// A call over the WebSocket, with our own player.

import { LOST, UNREACHABLE, address, explain, refusal } from "./server.js";

const MAX_UNSENT = 256 * 1024;

export class SocketConnection {
  #listeners; #context; #node; #socket;
  #closed = false;

  constructor(listeners) {
    this.#listeners = listeners;
  }

  async open(microphone) {
    await this.#openAudio(microphone);
    if (this.#closed) return true;
    const url = address("ws");
    url.searchParams.set("sample_rate", this.#context.sampleRate);
    url.searchParams.set("drop_audio", 1);
    let opened = false;
    this.#socket = new WebSocket(url.href.replace(/^http/, "ws"));
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => (opened = true);
    this.#socket.onmessage = ({ data }) => this.#fromServer(data);
    this.#socket.onclose = async ({ code, reason }) => {
      if (this.#closed) return;
      if (opened) return this.#listeners.closed(code === 1000 ? "" : reason ? explain(reason) : LOST);
      // A browser hides the answer to a failed handshake, so ask again over plain HTTP.
      this.#listeners.closed(await refusal(await fetch(url).catch(() => null)));
    };
    return true;
  }

  send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  silence() {
    this.#node.disconnect();
  }

  close() {
    if (this.#closed) return;
    this.#closed = true;
    this.#socket?.close();
    this.#context?.close();
  }

  async #openAudio(microphone) {
    const listen = (options) => {
      this.#context = new AudioContext(options);
      return microphone && this.#context.createMediaStreamSource(microphone);
    };
    let source;
    try {
      source = listen({ sampleRate: 24000 });
    } catch {
      // Some browsers cannot resample a microphone.
      this.#context?.close();
      source = listen({});
    }
    await this.#context.audioWorklet.addModule(new URL("worklet.js", import.meta.url)).catch(() => {
      throw new Error(UNREACHABLE);
    });
    if (this.#closed) return;
    this.#node = new AudioWorkletNode(this.#context, "line", { outputChannelCount: [1] });
    this.#node.port.onmessage = ({ data }) => this.#fromAudio(data);
    source?.connect(this.#node);
    this.#node.connect(this.#context.destination);
    this.#context.resume();
  }

  #fromServer(data) {
    if (typeof data !== "string") return this.#node.port.postMessage({ pcm: data }, [data]);
    const event = JSON.parse(data);
    if (event.type === "drop_audio") this.#node.port.postMessage({ drop: event.sample });
    this.#listeners.event(event);
  }

  #fromAudio({ pcm, peaks, position }) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return;
    if (!pcm) return this.send({ type: "position", sample: position });
    if (this.#socket.bufferedAmount < MAX_UNSENT) this.#socket.send(pcm);
    this.#listeners.levels(peaks);
  }
}
