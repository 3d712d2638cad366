"""Each provider by itself, against a server that enforces its vendor's rules."""

from itertools import groupby

import numpy as np
import pytest
import trio
import vendor_gateway
import vendor_listeners
import vendor_overlap
import vendor_speakers
from vendor_servers import COUGH, speech
from vendor_speakers import voiced
from vendor_table import VENDORS, audio_of, each_vendor, frames, question, stream, use

from trio_agent.actors.core.channels import CallbackChannel, drain
from trio_agent.actors.errors import ProviderError
from trio_agent.actors.messages.audio import Flush, InputEnabled, SpeechEnded, SpeechStarted
from trio_agent.actors.messages.transcripts import Word
from trio_agent.actors.text.words import bare
from trio_agent.providers.hosted import connection
from trio_agent.testing import conformance


def finals(heard):
    return [bare(each.text) for each in heard if each.is_final and each.text]


def times(words):
    return [(bare(w.text), round(w.start, 2), round(w.end, 2)) for w in words]


@each_vendor()
async def test_conformance(clock, vendor):
    async with vendor.serve() as server:
        provider = vendor.make(server)
        if vendor.stage == "stt":
            await conformance.check_stt(
                provider, speech=speech("book a table for two"), says="book a table for two"
            )
        elif vendor.stage == "tts":
            await conformance.check_tts(provider)
        else:
            await conformance.check_overlap_detector(provider)
    assert server.attempts


@each_vendor()
async def test_a_refused_key_is_clear_final_and_not_shown(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server, api_key="wrong-key") as opened:
        await trio.sleep(1)
        with pytest.raises(ProviderError, match="API key was refused") as caught:
            await use(vendor, opened)
    assert not caught.value.retryable
    assert "wrong-key" not in f"{caught.value} {opened!r} {vars(opened)}"
    assert "eyJ" not in str(caught.value)
    assert len(server.attempts) == 1


@each_vendor()
async def test_too_many_requests_says_when_to_retry(clock, vendor):
    async with vendor.serve() as server:
        server.refusals.append((429, {"Retry-After": "3"}))
        async with vendor.opened(server) as opened:
            await trio.sleep(1)
            with pytest.raises(ProviderError, match="429") as caught:
                await use(vendor, opened)
            assert (caught.value.retryable, caught.value.retry_after) == (True, 3)
            await trio.sleep(3)
            await use(vendor, opened)


@each_vendor("stt")
async def test_a_half_open_socket_fails_within_the_liveness_deadline(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server, liveness=4) as opened:
        began = trio.current_time()
        with pytest.raises(ProviderError, match="no sign of life") as caught:
            await stream(opened.transcribe, [1, lambda _: server.go_half_open(), 60])
        assert caught.value.retryable
        assert trio.current_time() - began <= 5


@each_vendor("tts", "overlap-ws")
@pytest.mark.parametrize("fault", ["drop", "go_half_open"])
async def test_a_warm_socket_that_died_is_replaced_before_the_next_use(clock, vendor, fault):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        await use(vendor, opened)
        await use(vendor, opened)
        assert len(server.attempts) == 1
        getattr(server, fault)()
        await trio.sleep(7)
        await use(vendor, opened)
        assert len(server.attempts) == 2


@each_vendor("sonic", "elevenlabs")
async def test_an_idle_close_is_mended_in_the_background(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        await trio.sleep(310)
        assert len(server.attempts) == 2
        await use(vendor, opened)
        assert len(server.attempts) == 2


@each_vendor("stt")
async def test_a_long_deafness_keeps_the_socket_and_the_clock(clock, vendor):
    before, after = frames(0.1, "hello", start=5), frames(0.1, "two people", 1.5, start=205.4)
    items = [*before, InputEnabled(False), 200, InputEnabled(True), *after]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        heard = await stream(opened.transcribe, items)
    assert finals(heard) == ["hello", "twopeople"]
    expected = [("hello", 5.1, 5.38), ("two", 205.5, 205.78), ("people", 205.8, 206.08)]
    words = [word for each in heard if each.is_final for word in each.words]
    assert times(words) == (expected if opened.timed else [])
    assert opened.timed or {(each.start, each.end) for each in heard} == {(None, None)}


@each_vendor("stt")
async def test_a_flush_gets_a_final_without_more_audio(clock, vendor):
    seen = []
    items = [*frames("book it", 0.01), Flush(), 0.1, lambda output: seen.extend(drain(output))]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        later = await stream(opened.transcribe, [*items, *frames("hello", start=1)])
    assert (finals(seen), finals(later)) == (["bookit"], ["hello"])


@each_vendor("stt")
async def test_one_huge_frame_and_a_long_silence(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        assert await stream(opened.transcribe, frames(20.01, size=30)) == []


@each_vendor("flux", "assemblyai", "ink-2")
async def test_an_eager_end_is_marked_withdrawn_and_confirmed(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        heard = await stream(opened.transcribe, frames("hello", 0.4, "people", 1))
    assert opened.recommended_options == {"turn_detection": "stt"}
    assert [(bare(h.text), h.eager, h.end_of_turn) for h in heard if h.text] == [
        ("hello", False, False),
        ("hello", True, False),
        ("hello", False, False),
        ("hellopeople", False, False),
        ("hellopeople", True, False),
        ("hellopeople", False, True),
    ]


@each_vendor("nova", "ink-whisper")
async def test_a_sound_with_no_words_gets_one_empty_final_once_it_is_over(clock, vendor):
    seen = []
    items = [
        *frames(3.0),
        SpeechStarted(3.0),
        *frames(COUGH, 0.5, start=3),
        0.1,
        lambda output: seen.extend(drain(output)),
        SpeechEnded(3.0, 3.28),
        *frames(5.0, start=3.8),
    ]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        heard = await stream(opened.transcribe, items)
    assert seen == []
    assert [(each.text, each.is_final) for each in heard] == [("", True)]


@each_vendor("nova")
async def test_a_final_in_mid_speech_promises_more(clock, vendor):
    items = [SpeechStarted(0), *frames("book a table for two", 0.5), SpeechEnded(0, 1.48)]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        heard = await stream(opened.transcribe, items)
    assert [(each.text, each.more) for each in heard if each.is_final] == [
        ("book a table", True),
        ("for two", False),
    ]


@each_vendor("ink-whisper")
@pytest.mark.parametrize("arrays", [True, False])
async def test_deltas_join_verbatim_with_either_shape_of_words(clock, monkeypatch, vendor, arrays):
    monkeypatch.setattr(vendor_listeners.InkWhisper, "parallel_arrays", arrays)
    seen = []
    items = [*frames("hello people", 1.2), 0.1, lambda output: seen.extend(drain(output))]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        await stream(opened.transcribe, items)
    (final,) = [each for each in seen if each.is_final]
    assert (final.text, final.start, final.end) == ("hello people", 0, pytest.approx(0.58))


@each_vendor("sonic", "elevenlabs")
@pytest.mark.parametrize(("stall", "contexts"), [(0.2, 1), (0.9, 2), (30, 2)])
async def test_audio_and_word_times_run_on_across_a_stall(clock, vendor, stall, contexts):
    async with vendor.serve() as server, vendor.opened(server, sample_rate=16000) as opened:
        chunks = await stream(opened.synthesize, ["Hello there.", stall, "...", "Goodbye."])
    assert np.array_equal(audio_of(chunks), voiced("Hello there. Goodbye.", 16000))
    words = [chunk for chunk in chunks if isinstance(chunk, Word)]
    assert times(words) == [("hello", 0, 0.3), ("there", 0.3, 0.6), ("goodbye", 0.6, 0.9)]
    assert len({message["context_id"] for message in server.received}) == contexts


@each_vendor("sonic", "elevenlabs")
async def test_rapid_cuts_leak_no_audio_and_keep_to_the_limit_on_contexts(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        for _ in range(12):
            with trio.move_on_after(0.16):
                await stream(opened.synthesize, ["a very long answer " * 20, 60])
        sent = len(server.sent)
        await use(vendor, opened)
    late = {each.get("context_id") or each["contextId"] for each in server.sent[sent:]}
    assert len(late) > 1
    assert len(server.attempts) <= 3


@each_vendor("tts")
async def test_a_socket_that_answers_only_pings_is_not_used_again(clock, monkeypatch, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        with monkeypatch.context() as patch, trio.move_on_after(10):
            patch.setattr(vendor_speakers.Speaker, "latency", 100)
            await use(vendor, opened)
        await use(vendor, opened)
    assert len(server.attempts) == 2


@each_vendor("sonic")
async def test_an_error_in_one_context_spares_the_socket(clock, vendor):
    def refuse(_):
        name = server.received[-1]["context_id"]
        said = {"title": "Bad voice", "message": "No such voice", "status_code": 404}
        server.peers[0].send(type="error", context_id=name, done=True, **said)

    async with vendor.serve() as server, vendor.opened(server) as opened:
        with pytest.raises(ProviderError, match="No such voice") as caught:
            await stream(opened.synthesize, ["Hello.", 0.05, refuse, 1])
        assert not caught.value.retryable
        await use(vendor, opened)
    assert len(server.attempts) == 1


@each_vendor("nova")
async def test_a_known_message_of_the_wrong_shape_is_a_provider_error(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        with pytest.raises(ProviderError, match="could not be read"):
            await stream(opened.transcribe, [1, lambda _: server.peers[0].send(type="Results"), 1])


@each_vendor("overlap")
async def test_verdicts_follow_the_threshold_and_the_minimum_duration(clock, vendor):
    cases = [("yeah", {}), ("wait", {}), ("wait", {"threshold": 0.95})]
    cases += [("yeah wait", {"min_duration": 0.5}), ("wait", {"min_duration": 2})]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        answers = [await opened.judge(question(text, **settings)) for text, settings in cases]
    assert [(each.is_interruption, each.probability) for each in answers] == [
        (False, 0.1),
        (True, 0.9),
        (False, 0.9),
        (False, 0.1),
        (False, 0.0),
    ]


@each_vendor("overlap")
async def test_a_late_verdict_is_not_taken_for_the_next_overlap(clock, monkeypatch, vendor):
    monkeypatch.setattr(vendor_overlap.Judge, "latency", 0.5)
    async with vendor.serve() as server, vendor.opened(server) as opened:
        with trio.move_on_after(0.2):
            await opened.judge(question("wait"))
        assert (await opened.judge(question("yeah", start=5))).is_interruption is False


@each_vendor("nova")
async def test_asked_to_find_turns_it_uses_pauses_and_failing_that_gaps(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server, detect_turns=True) as opened:
        heard = await stream(opened.transcribe, frames("hello", 2, "book a table", 2))
    ends = [(each.text, round(each.end, 2)) for each in heard if each.end_of_turn]
    assert ends == [("hello", 0.28), ("", 3.18)]


@each_vendor("sonic", "elevenlabs", "livekit-tts")
@pytest.mark.parametrize("fault", ["drop", "go_half_open"])
@pytest.mark.parametrize("moment", [0.17, 0.22, 0.27, 0.32, 0.37])
async def test_speech_that_breaks_off_goes_on_from_the_next_word(clock, vendor, fault, moment):
    text = ["I am not only", "going onward tonight."]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        chunks = await stream(
            opened.synthesize, [*text, moment, lambda _: getattr(server, fault)()]
        )
    runs = [(level, len(list(run))) for level, run in groupby(audio_of(chunks).tolist())]
    assert [level // 257 for level, _ in runs] == [1, 2, 3, 4, 5, 6, 8]
    assert all(0.15 <= length / 24000 < 0.6 for _, length in runs)
    words = [chunk.text for chunk in chunks if isinstance(chunk, Word)]
    assert words == [word for word in " ".join(text).split() if word in words]
    assert len(server.attempts) == 2


@each_vendor("tts")
async def test_a_flood_that_nobody_reads_is_a_fault_and_not_a_leak(clock, monkeypatch, vendor):
    monkeypatch.setattr(connection, "_INBOX_BYTES", 100_000)
    sender, text = trio.open_memory_channel(1)
    sender.send_nowait("word " * 50)
    async with vendor.serve() as server, vendor.opened(server) as opened:
        with pytest.raises(ProviderError, match="far more was sent"):
            await opened.synthesize(text, CallbackChannel(lambda chunk: trio.sleep(2)), None)  # noqa: ASYNC105


@each_vendor("stt")
async def test_a_stream_that_answers_only_pings_is_noticed(clock, vendor):
    talk = [SpeechStarted(0), *frames("book a table for two " * 3)]
    async with vendor.serve() as server, vendor.opened(server, liveness=4) as opened:
        server.stalled, began = True, trio.current_time()
        with pytest.raises(ProviderError, match="no result came for 4 s") as caught:
            await stream(opened.transcribe, [*talk, 4.1, *frames(0.1, start=5), 60])
        assert caught.value.retryable and trio.current_time() - began < 5


@each_vendor("flux")
async def test_flux_is_held_to_that_without_a_vad_but_not_in_silence(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        server.stalled = True
        assert await stream(opened.transcribe, [*frames(3), 7, *frames(3, start=3)]) == []
        with pytest.raises(ProviderError, match="no result came"):
            await stream(opened.transcribe, [*frames("no wait"), 7, *frames(0.1, start=1), 60])


ERRORS = {
    "scribe": {"message_type": "transcriber_error", "error": "on fire"},
    "livekit-stt": {"type": "error", "code": 2006, "message": "on fire"},
    "livekit-tts": {"type": "error", "message": "on fire"},
    "aura": {"type": "Error", "description": "on fire"},
}


@pytest.mark.parametrize("name", ERRORS)
async def test_an_error_in_mid_stream_is_worth_a_retry(clock, name):
    vendor = VENDORS[name]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        method, first = (
            (opened.synthesize, ["Hi."])
            if vendor.stage == "tts"
            else (opened.transcribe, frames(1))
        )
        with pytest.raises(ProviderError, match="on fire") as caught:
            await stream(method, [*first, 0.05, lambda _: server.peers[0].send(**ERRORS[name]), 9])
        assert caught.value.retryable
        await use(vendor, opened)


@each_vendor("aura", "livekit-tts")
async def test_without_context_ids_no_audio_of_a_cut_reaches_the_next_speech(clock, vendor):
    async with vendor.serve() as server, vendor.opened(server) as opened:
        for wait in (0, 0.01, 0.06, 1):
            with trio.move_on_after(0.22):
                await stream(opened.synthesize, ["a very long answer " * 20, 60])
            await trio.sleep(wait)
            await use(vendor, opened)
        connections = len(server.attempts)
        await use(vendor, opened)
        assert len(server.attempts) == connections


@each_vendor("aura", "livekit-tts")
async def test_the_first_sentence_is_not_held_and_words_run_on(clock, vendor):
    early = []
    items = ["Hello there.", 0.3, lambda output: early.extend(drain(output)), "Goodbye."]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        later = await stream(opened.synthesize, items)
    assert np.array_equal(audio_of(early), voiced("Hello there.", 24000))
    assert times(each for each in later if isinstance(each, Word)) == [("goodbye", 0.6, 0.9)]


@each_vendor("aura", "livekit-tts")
async def test_a_reply_without_audio_is_an_error(clock, monkeypatch, vendor):
    for module in (vendor_speakers, vendor_gateway):
        monkeypatch.setattr(module, "voiced", lambda *_: np.int16([]))
    async with vendor.serve() as server, vendor.opened(server) as opened:
        with pytest.raises(ProviderError, match="no audio"):
            await stream(opened.synthesize, ["Hello."])


@each_vendor("scribe")
async def test_scribe_commits_when_the_vad_says_so_even_after_a_short_word(clock, vendor):
    seen = []
    items = [SpeechStarted(0), *frames("yeah")[:10], SpeechEnded(0, 0.2), 0.1]
    async with vendor.serve() as server, vendor.opened(server) as opened:
        await stream(opened.transcribe, [*items, lambda output: seen.extend(drain(output))])
    assert finals(seen) == ["yeah"] and opened.needs_vad
