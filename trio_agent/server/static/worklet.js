// Runs on the audio thread: gathers the microphone, and plays the agent by sample number.

const FRAME = Math.round(sampleRate * 0.04);
const REPORT_EVERY = sampleRate / 2;

class Line extends AudioWorkletProcessor {
  heard = new Int16Array(FRAME);
  filled = 0;
  queue = []; // Each entry has `samples`, and the number of the first of them.
  received = 0;
  untilReport = 0;
  last = 0;
  peaks = { user: 0, agent: 0 };

  constructor() {
    super();
    this.port.onmessage = ({ data }) => ("drop" in data ? this.drop(data.drop) : this.add(data.pcm));
  }

  add(pcm) {
    const samples = new Int16Array(pcm);
    this.queue.push({ first: this.received, samples });
    this.received += samples.length;
  }

  drop(from) {
    this.queue = this.queue
      .filter(({ first }) => first < from)
      .map(({ first, samples }) => ({ first, samples: samples.subarray(0, from - first) }));
  }

  play(output) {
    let at = 0;
    while (at < output.length && this.queue.length) {
      const head = this.queue[0];
      const count = Math.min(output.length - at, head.samples.length);
      for (let i = 0; i < count; i++) output[at++] = this.last = head.samples[i] / 32768;
      head.first += count;
      head.samples = head.samples.subarray(count);
      if (!head.samples.length) this.queue.shift();
    }
    this.untilReport = this.queue.length ? this.untilReport - at : 0;
    if (this.untilReport < 0) {
      this.untilReport = REPORT_EVERY;
      this.port.postMessage({ position: this.queue[0].first });
    }
    // A sudden stop would click.
    while (at < output.length) output[at++] = this.last *= 0.98;
  }

  process([[microphone]], [[speaker]]) {
    this.play(speaker);
    for (let i = 0; i < speaker.length; i++) {
      const value = Math.max(-1, Math.min(1, microphone?.[i] ?? 0));
      this.peaks.user = Math.max(this.peaks.user, Math.abs(value));
      this.peaks.agent = Math.max(this.peaks.agent, Math.abs(speaker[i]));
      this.heard[this.filled++] = value * 32767;
      if (this.filled === FRAME) {
        this.port.postMessage({ pcm: this.heard.buffer, peaks: this.peaks }, [this.heard.buffer]);
        this.heard = new Int16Array(FRAME);
        this.filled = 0;
        this.peaks = { user: 0, agent: 0 };
      }
    }
    return true;
  }
}

registerProcessor("line", Line);
