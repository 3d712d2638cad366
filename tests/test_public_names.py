"""The public names. Each is a promise: add to these lists with care, and never take from them."""

import importlib
import inspect

import pytest

import trio_agent

MODULES = {
    "trio_agent": """
        Agent AgentConfigUpdate AgentHandoff AgentTask AudioFrame CallContext CallerInput
        ChatContext ChatItem ChatMessage CommitTurn ConfigError EndOfInput Event Flush
        FunctionCall FunctionCallOutput FunctionTool Graph HangUp InputEnabled Keypress LLM
        LLMChunk LLMRequest LocalAudio MCPToolset Options OverlapAnswer OverlapDetector
        OverlapQuestion Provider ProviderError PushTransport QueueFullError RealtimeModel
        Recording ReplyId RunContext Runtime STT STTInput SentenceSplitter SentenceTTS Session
        SkippingClock SpeechContinued SpeechEnded SpeechHandle SpeechPaused SpeechStarted
        StopResponse SynthesisBegan TTS TTSChunk TaskAborted TextLines ToolError ToolFlag
        ToolSchema Toolset Transcript Transport TrioAgentError TurnAnswer TurnModel TurnQuestion
        TypedText Update Usage UserMessage VAD VADEvent VADInput VoiceTracker Word aio end_call
        events function_tool open_runtime open_session real_time run_blocking
    """,
    "trio_agent.aio": """
        run
    """,
    "trio_agent.events": """
        AgentFalseInterruption AgentStateChanged AgentTranscript Closed ConversationItemAdded
        ConversationItemUpdated DTMFReceived EOUMetrics ErrorOccurred Event EventsLost
        FunctionToolsExecuted InterruptionMetrics LLMMetrics LLMRequested MetricsCollected
        OverlappingSpeech PlaybackFinished PlaybackPaused PlaybackResumed PlaybackStarted
        STTMetrics TTSMetrics ToolStarted UsageTotals UserIdle UserInputTranscribed
        UserStateChanged UserTurnDropped VADMetrics
    """,
    "trio_agent.providers.assemblyai": """
        AssemblyAISTT
    """,
    "trio_agent.providers.cartesia": """
        CartesiaSTT CartesiaTTS
    """,
    "trio_agent.providers.deepgram": """
        DeepgramFluxSTT DeepgramSTT
    """,
    "trio_agent.providers.elevenlabs": """
        ElevenLabsTTS
    """,
    "trio_agent.providers.energy": """
        EnergyVAD
    """,
    "trio_agent.providers.local": """
        LocalOverlap PiperTTS SileroVAD SmartTurn SmolLLM WhisperSTT
    """,
    "trio_agent.providers.openai": """
        OpenAILLM OpenAIRealtime OpenAISTT OpenAITTS
    """,
    "trio_agent.providers.remote_overlap": """
        RemoteOverlapDetector
    """,
    "trio_agent.providers.scripted": """
        Interim Reply ScriptedLLM ScriptedOverlap ScriptedSTT ScriptedTTS ScriptedTurnModel
        ScriptedVAD Speech Utterance
    """,
    "trio_agent.server": """
        ASGIApp Call CallRefused Handler JSONFormatter Limits Server Settings TwilioAccount
        open_server serve sign_token
    """,
    "trio_agent.tasks": """
        AskDate AskDigits AskYesNo NoAnswer Prompts
    """,
    "trio_agent.testing": """
        Action Chat Expect ExpectationError Interim Reply Result Scenario Simulation Speech Tool
        Turn Utterance open_chat open_simulation simulate
    """,
    "trio_agent.testing.conformance": """
        ConformanceError check_llm check_overlap_detector check_stt check_transport check_tts
        check_turn_model check_vad
    """,
    "trio_agent.trace": """
        Decision Replay Trace Unknown export_scenario read_trace replay write_report
    """,
}
MEMBERS = {
    "Agent": """
        chat_ctx greeting hold_audio instructions language llm llm_node name on_enter on_exit
        on_user_idle on_user_turn_completed options overlap sentence_splitter session
        split_words stt stt_node tools tts tts_node turn_model update_instructions
        update_language update_tools vad
    """,
    "AgentTask": """
        complete
    """,
    "ChatContext": """
        add_message copy messages to_list
    """,
    "Graph": """
        load make_agent prepare with_agent with_options with_providers
    """,
    "Runtime": """
        shared start_soon
    """,
    "Session": """
        agent_state clear_user_turn close close_reason commit_user_turn current_agent events
        generate_reply history id interrupt on options say send_text set_input_enabled
        start_soon transfer transport update_agent update_options update_providers user_state
        wait_closed
    """,
    "SpeechHandle": """
        done interrupt interrupted
    """,
    "Transport": """
        hears_itself keeps_time latency lead open play receive retract sample_rate show transfer
    """,
}
ARGUMENTS = {
    "Agent": """
        instructions greeting tools chat_ctx options language name hold_audio vad stt turn_model
        overlap llm tts
    """,
    "Graph": """
        vad stt turn_model overlap llm tts realtime options actors agent base
    """,
    "open_session": """
        agent transport graph options userdata runtime call_id record
    """,
}


@pytest.mark.parametrize("name", MODULES)
def test_a_module_exports_exactly_these_names(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == MODULES[name].split()
    assert all(hasattr(module, each) for each in module.__all__)


@pytest.mark.parametrize("name", MEMBERS)
def test_a_class_has_exactly_these_members(name):
    members = [each for each in vars(getattr(trio_agent, name)) if not each.startswith("_")]
    assert sorted(members) == MEMBERS[name].split()


@pytest.mark.parametrize("name", ARGUMENTS)
def test_arguments_keep_their_names_and_order(name):
    assert list(inspect.signature(getattr(trio_agent, name)).parameters) == ARGUMENTS[name].split()
