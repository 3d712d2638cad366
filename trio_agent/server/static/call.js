// One call: the microphone, the speaker and the socket. It knows nothing of the page.

const MAX_UNSENT = 256 * 1024;

export class Call {
  #listeners; #context; #microphone; #node; #socket;
  #started = false;
  #ended = false;
  #waiting = [];

  /** `listeners` has `event(event)`, `levels({user, agent})`, `notice(text)` and `ended(why, unsent)`. */
  constructor(listeners) {
    this.#listeners = listeners;
  }

  async open({ microphone }) {
    try {
      if (!window.isSecureContext) throw new Error("Audio needs HTTPS, or an address on localhost.");
      if (microphone) await this.#openMicrophone();
      if (!this.#ended) await this.#openAudio();
      if (!this.#ended) this.#connect();
      else this.#release();
    } catch (error) {
      this.#end(error.message);
    }
  }

  get hasMicrophone() {
    return Boolean(this.#microphone);
  }

  send(message) {
    if (this.#started) this.#socket.send(JSON.stringify(message));
    else this.#waiting.push(message);
  }

  mute(muted) {
    this.#microphone?.getAudioTracks().forEach((track) => (track.enabled = !muted));
  }

  hangUp() {
    if (this.#started) this.send({ type: "hang_up" });
    else this.#end("");
  }

  async #openMicrophone() {
    const audio = { channelCount: 1, echoCancellation: true, noiseSuppression: true, autoGainControl: true };
    try {
      this.#microphone = await navigator.mediaDevices.getUserMedia({ audio });
    } catch (error) {
      this.#listeners.notice(`No microphone (${error.message}). You can still type.`);
    }
  }

  async #openAudio() {
    const listen = (options) => {
      this.#context = new AudioContext(options);
      return this.#microphone && this.#context.createMediaStreamSource(this.#microphone);
    };
    let source;
    try {
      source = listen({ sampleRate: 24000 });
    } catch {
      // Some browsers cannot resample a microphone.
      this.#context?.close();
      source = listen({});
    }
    await this.#context.audioWorklet.addModule(new URL("worklet.js", import.meta.url));
    this.#node = new AudioWorkletNode(this.#context, "line", { outputChannelCount: [1] });
    this.#node.port.onmessage = ({ data }) => this.#fromAudio(data);
    source?.connect(this.#node);
    this.#node.connect(this.#context.destination);
    this.#context.resume();
  }

  #address() {
    const url = new URL(`../ws${location.search}`, import.meta.url);
    const token = new URLSearchParams(location.hash.slice(1)).get("token");
    if (token) url.searchParams.set("token", token);
    url.searchParams.set("sample_rate", this.#context.sampleRate);
    url.searchParams.set("drop_audio", 1);
    return url.href;
  }

  #connect() {
    let opened = false;
    this.#socket = new WebSocket(this.#address().replace(/^http/, "ws"));
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => (opened = true);
    this.#socket.onmessage = ({ data }) => this.#fromServer(data);
    this.#socket.onclose = async ({ code, reason }) => {
      if (this.#ended) return;
      if (!opened) this.#end(await this.#askWhy());
      else this.#end(code === 1000 ? "" : reason || "The connection was lost.");
    };
  }

  // A browser hides the answer to a failed handshake, so ask again over plain HTTP.
  async #askWhy() {
    const answer = await fetch(this.#address()).catch(() => null);
    const explained = answer && answer.status !== 426 && answer.headers.get("content-type")?.startsWith("text/plain");
    return explained ? (await answer.text()).trim() : "The server cannot be reached.";
  }

  #fromServer(data) {
    if (typeof data !== "string") return this.#node.port.postMessage({ pcm: data }, [data]);
    const event = JSON.parse(data);
    if (event.type === "drop_audio") this.#node.port.postMessage({ drop: event.sample });
    if (event.type === "call_started") {
      this.#started = true;
      this.#waiting.splice(0).forEach((message) => this.send(message));
    }
    this.#listeners.event(event);
  }

  #fromAudio({ pcm, peaks, position }) {
    if (!this.#started || this.#socket.readyState !== WebSocket.OPEN) return;
    if (!pcm) return this.send({ type: "position", sample: position });
    if (this.#socket.bufferedAmount < MAX_UNSENT) this.#socket.send(pcm);
    this.#listeners.levels(peaks);
  }

  #release() {
    this.#socket?.close();
    this.#microphone?.getTracks().forEach((track) => track.stop());
    if (this.#context?.state !== "closed") this.#context?.close();
  }

  #end(why) {
    this.#release();
    if (!this.#ended) this.#listeners.ended(why, this.#waiting);
    this.#ended = true;
  }
}
