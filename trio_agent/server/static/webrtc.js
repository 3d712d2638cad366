// A call over WebRTC. Its data channel carries the same JSON as the WebSocket does.

import { LOST, UNREACHABLE, address, refusal, sentence } from "./server.js";

const GATHER_TIMEOUT = 1_500;
const CONNECT_TIMEOUT = 5_000;
const METER_EVERY = 40;
const USE_THE_SOCKET = [400, 404, 405, 501];
const after = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

// Once UDP has failed on this network, later calls do not wait for it again.
let isBlocked = false;

export class WebRTCConnection {
  #listeners; #peer; #channel; #id; #context; #meter;
  #speaker = new Audio();
  #analysers = {};
  #closed = false;
  #why = LOST;

  constructor(listeners) {
    this.#listeners = listeners;
  }

  /** False if WebRTC is not to be had. A refusal, which the socket would get too, is thrown. */
  async open(microphone) {
    if (isBlocked || !window.RTCPeerConnection) return false;
    const configuration = await this.#ask("GET");
    if (!configuration || this.#closed) return false;
    const opened = await this.#negotiate(configuration, microphone);
    if (!this.#closed && opened) return true;
    isBlocked = !this.#closed;
    this.close();
    // The offer holds a slot, which the socket may need.
    if (this.#id) await this.#ask("DELETE", { pc_id: this.#id }).catch(() => {});
    return false;
  }

  send(message) {
    if (this.#channel.readyState === "open") this.#channel.send(JSON.stringify(message));
  }

  silence() {
    this.#speaker.muted = true;
  }

  close() {
    if (this.#closed) return;
    this.#closed = true;
    clearInterval(this.#meter);
    this.#speaker.srcObject = null;
    this.#peer?.close();
    this.#context?.close();
  }

  async #ask(method, body) {
    const request = { method, body: JSON.stringify(body), headers: { "content-type": "application/json" } };
    const answer = await fetch(address("api/offer"), request).catch(() => null);
    if (answer?.ok) return answer.json();
    if (answer && USE_THE_SOCKET.includes(answer.status)) return null;
    throw new Error(answer ? await refusal(answer) : UNREACHABLE);
  }

  async #negotiate(configuration, microphone) {
    const peer = (this.#peer = new RTCPeerConnection(configuration));
    this.#context = new AudioContext();
    peer.addTransceiver(microphone?.getAudioTracks()[0] ?? "audio");
    peer.ontrack = ({ track }) => this.#play(new MediaStream([track]));
    if (microphone) this.#measure("user", microphone);
    const channel = (this.#channel = peer.createDataChannel("trio-agent"));
    channel.onmessage = ({ data }) => this.#take(JSON.parse(data));
    const opened = new Promise((resolve) => (channel.onopen = () => resolve(true)));
    const gathered = new Promise((resolve) => (peer.onicecandidate = ({ candidate }) => candidate || resolve()));
    await peer.setLocalDescription();
    // With no ICE server, the server learns our address from our checks.
    if (configuration.iceServers.length) await Promise.race([gathered, after(GATHER_TIMEOUT)]);
    const answer = !this.#closed && (await this.#ask("POST", peer.localDescription));
    this.#id = answer?.pc_id;
    if (!answer || this.#closed) return false;
    await peer.setRemoteDescription(answer);
    if (!(await Promise.race([opened, after(CONNECT_TIMEOUT)])) || this.#closed) return false;
    channel.onclose = () => this.#lose();
    peer.onconnectionstatechange = () => peer.connectionState === "failed" && this.#lose();
    this.#meter = setInterval(() => this.#listeners.levels({ user: this.#peak("user"), agent: this.#peak("agent") }), METER_EVERY);
    return true;
  }

  #take(event) {
    // There is no close frame here, so the reason comes from the last events.
    if (event.type === "error" && !event.recoverable) this.#why = sentence(event.message);
    if (event.type === "close" && this.#why === LOST) this.#why = "";
    this.#listeners.event(event);
  }

  #lose() {
    if (!this.#closed) this.#listeners.closed(this.#why);
  }

  #play(stream) {
    // An element, and not the context, so that the browser's echo canceller knows what is played.
    this.#speaker.srcObject = stream;
    this.#speaker.play().catch(() => {});
    this.#measure("agent", stream);
  }

  #measure(side, stream) {
    this.#analysers[side] = new AnalyserNode(this.#context, { fftSize: 2048 });
    this.#context.createMediaStreamSource(stream).connect(this.#analysers[side]);
  }

  #peak(side) {
    const samples = new Float32Array(2048);
    this.#analysers[side]?.getFloatTimeDomainData(samples);
    return Math.min(1, samples.reduce((most, each) => Math.max(most, Math.abs(each)), 0));
  }
}
