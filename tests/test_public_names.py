"""The public names. Each is a promise: add to these lists with care, and never take from them."""

import importlib
import inspect
from pathlib import Path

import pytest

import trio_agent

MODULES = {path.stem: path.read_text() for path in Path(__file__).parent.glob("public_names/*.txt")}
MEMBERS = {
    "Agent": """
        background_audio chat_ctx greeting hold_audio instructions language llm llm_node name
        on_enter on_exit on_user_idle on_user_not_understood on_user_turn_completed options
        overlap pronunciations sentence_splitter session split_words stt stt_node tools tts
        tts_node turn_model update_chat_ctx update_instructions update_language update_tools vad
        voicemail
    """,
    "AgentTask": """
        complete on_resume private refer_to_parent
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
        agent_state ask clear_user_turn close close_reason commit_user_turn current_agent emit
        events generate_reply history id interrupt llm on options say send_dtmf send_text
        set_input_enabled start_soon stt transfer transport tts update_agent update_options
        update_providers usage user_state vad wait_closed
    """,
    "SpeechHandle": """
        done interrupt interrupted
    """,
    "Transport": """
        hears_itself join keeps_time latency lead open open_leg outbound play receive retract
        sample_rate send_dtmf show stall_timeout transfer
    """,
}
ARGUMENTS = {
    "Agent": """
        instructions greeting tools chat_ctx options language name hold_audio background_audio
        pronunciations voicemail vad stt turn_model overlap llm tts
    """,
    "Graph": """
        vad stt turn_model overlap llm tts realtime options actors agent base watch
    """,
    "open_session": """
        agent transport graph options userdata runtime call_id record
    """,
}


@pytest.mark.parametrize("name", sorted(MODULES))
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
