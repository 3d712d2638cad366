import os

import pytest

from trio_agent import Agent
from trio_agent.actors.errors import ConfigError
from trio_agent.graph import Graph

MINE = """
    from collections.abc import Mapping, Sequence
    from pathlib import Path
    from typing import Literal

    from trio_agent import Agent, function_tool
    from trio_agent.actors.ports import LLM

    class Echo(LLM):
        def __init__(
            self, *, notes: Path | None = None, pace: float = 1.0, stop: Sequence[str] = (),
            mood: Literal["calm", "loud"] = "calm", headers: Mapping[str, str] | None = None,
            max_tokens: int = 1,
        ):
            self.settings = dict(locals())

        async def generate(self, request, chunks): ...

    async def redact(inbox, outbox): ...
    async def log(inbox, outbox): ...
    async def lonely(inbox): ...
    def blocking(inbox, outbox): ...

    @function_tool
    def weather(city: str): ...

    class Desk(Agent):
        instructions = "From the class."
        greeting = "Desk here."
"""


@pytest.fixture
def load(write):
    write("mine.py", MINE)
    return lambda text: Graph.load(write("graph.toml", text))


def test_an_empty_file_is_the_default_graph(load):
    graph = load("")
    assert repr(graph) == repr(Graph())
    assert type(graph.make_agent()) is Agent


def test_a_whole_file(load, tmp_path):
    graph = load("""
        tts = ["scripted", {use = "local", speed = 2}]
        turn_model = false
        [llm]
        use = "mine.py:Echo"
        notes = "notes.txt"
        pace = 2
        stop = ["${END}"]
        max_tokens = 5
        [agent]
        use = "mine.py:Desk"
        instructions = "From the file."
        tools = ["mine.py:weather"]
        [options]
        interruption.min_words = 2
        [[actor]]
        use = "mine.py:redact"
        on = "transcripts"
        [[actor]]
        use = "mine.py:log"
        on = "transcripts"
    """)
    settings = graph.providers["llm"][0].settings
    assert [settings[key] for key in ("notes", "pace", "stop")] == [
        tmp_path / "notes.txt",
        2,
        ["${END}"],
    ]
    assert graph.providers["tts"][1].speed == 2
    assert graph.providers["turn_model"] == ()
    assert graph.options == {"interruption.min_words": 2}
    assert [actor.__name__ for actor in graph.actors["transcripts"]] == ["redact", "log"]
    agent, another = graph.make_agent(), graph.make_agent()
    assert agent is not another
    assert (agent.instructions, agent.greeting) == ("From the file.", "Desk here.")
    assert [tool.name for tool in another.tools] == ["weather"]


def test_a_local_model_is_found_beside_the_file(load, write):
    voice = write("voices/mine/model.onnx", "").parent
    (tts,) = load('[tts]\nmodel = "voices/mine"\nvoices.de = "./voices/mine"').providers["tts"]
    assert (tts.model, tts.voices) == (str(voice), {"de": str(voice)})


def test_mcp_servers_may_stand_in_either_place(load):
    graph = load('[[agent.mcp]]\ncommand = "one"\n[[mcp]]\nurl = "http://127.0.0.1:1/mcp"')
    assert list(map(repr, graph.make_agent().tools)) == [
        "<MCPToolset one>",
        "<MCPToolset 127.0.0.1:1>",
    ]


ECHO = '[llm]\nuse = "mine.py:Echo"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('sst = "local"', "unknown key 'sst'. Did you mean 'stt'?"),
        ('stt = "deepgarm/nova-3"', "stt: unknown provider 'deepgarm'. Did you mean 'deepgram'?"),
        ('llm = "deepgram"', "llm: 'deepgram' offers only stt, tts. Choose from: anthropic, "),
        ('llm = "openai:gpt"', "llm: write a slash before the model, as in 'openai/gpt'"),
        ('tts = ["local", 3]', "tts, choice 2: this must be a provider"),
        ("vad = true", "vad: this must be a provider"),
        ('llm = "openai/"', "names no model"),
        ('llm = "mine.py"', "as in 'mine.py:name'"),
        ('tts = "mine.py:Echo"', "tts: Echo must be a subclass of trio_agent.TTS"),
        (ECHO + "pase = 1", "llm: unknown key 'pase'. Did you mean 'pace'?"),
        (ECHO + 'pace = "1"', "llm: 'pace' must be a number, not '1'"),
        (ECHO + "pace = true", "'pace' must be a number, not True"),
        (ECHO + "pace = 2030-01-01", "'pace' must be a number"),
        (ECHO + "max_tokens = 1.5", "'max_tokens' must be a whole number"),
        (ECHO + 'stop = "x"', "'stop' must be a list in which each item is text"),
        (ECHO + 'mood = "sad"', "'mood' must be one of 'calm', 'loud'"),
        ('[llm]\ntts = "local"', "llm: the key 'tts' belongs at the top"),
        ('greeting = "Hi"', "'greeting' belongs under [agent]"),
        ("interruption.min_words = 2", "'interruption' belongs under [options]"),
        ('[agent]\nllm = "local"', "'llm' belongs at the top"),
        ('[agent]\ngreting = "Hi"', "agent: unknown key 'greting'. Did you mean 'greeting'?"),
        ("[agent]\ngreeting = 1", "agent: 'greeting' must be text"),
        ('[agent]\nuse = "mine.py:Echo"', "mine.py:Echo must be an Agent class"),
        ("[agent]\ntools = [1]", "agent: tools: a tool must be"),
        ("options = 1", "'options' must be a table"),
        ("[options]\nmin_words = 2", "interruption.min_words"),
        ('[[actor]]\nuse = "mine.py:redact"', "actor 1: 'on' must be given"),
        ('[[actor]]\nuse = "mine.py:redact"\non = "transcript"', "Did you mean 'transcripts'?"),
        ('[[actor]]\nuse = "mine.py:blocking"\non = "events"', "async def name(inbox, outbox)"),
        ('[[actor]]\nuse = "mine.py:lonely"\non = "events"', "async def name(inbox, outbox)"),
        ('[[mcp]]\ncomand = "x"', "mcp 1: unknown key 'comand'. Did you mean 'command'?"),
    ],
)
def test_a_mistake_gets_the_file_the_key_and_a_hint(load, tmp_path, text, message):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert str(caught.value).startswith(f"{tmp_path / 'graph.toml'}: ")
    assert message in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        '[llm]\nuse = "openai"\napi_key = "sk-hush"',
        'OPENAI_API_KEY = "sk-hush"',
        'tts = [{use = "cartesia", apiKey = "sk-hush"}]',
        '[llm]\nuse = "openai"\nbase_url = "https://me:sk-hush@127.0.0.1/v1"',
        '[[mcp]]\nurl = "http://127.0.0.1/"\nheaders.Authorization = "Bearer sk-hush"',
        '[[mcp]]\ncommand = "x"\nenv.SHOP_TOKEN = "sk-hush"',
    ],
)
def test_a_secret_in_the_file_is_refused_and_not_repeated(load, text):
    with pytest.raises(ConfigError, match="must not be written") as caught:
        load(text)
    assert "sk-hush" not in str(caught.value)


def test_secrets_come_from_the_environment_then_the_graphs_folder_then_the_working_one(load, write):
    os.environ["A"] = "set"
    write(".env", b"\xef\xbb\xbfB=beside\r\nA=beside\r\n")
    write("elsewhere/.env", "B=working\nC=working")
    graph = load(ECHO + 'headers.Authorization = "${A} ${B} ${C}"')
    assert graph.providers["llm"][0].settings["headers"] == {"Authorization": "set beside working"}
    with pytest.raises(ConfigError, match=r"llm\.headers\.X: NOT_THERE is not set"):
        load(ECHO + 'headers.X = "${NOT_THERE}"')


PREAMBLE = "from trio_agent import Agent, Graph\nclass A(Agent): ...\n"


@pytest.mark.parametrize(
    ("source", "agent_class", "has_llm"),
    [
        ("", "A", True),
        ("graph = Graph(llm=None)", "A", False),
        ("class B(Agent): ...\nagent = B", "B", True),
        ("class B(Agent): ...\nagent = lambda: B()", "B", True),
        ("class B(Agent): ...\nagent = B()", "B", True),
        ("class B(Agent): ...\ngraph = Graph(llm=None, agent=B)", "B", False),
        ("del A\ngraph = Graph(llm=None)", "Agent", False),
    ],
)
def test_a_python_file(write, source, agent_class, has_llm):
    graph = Graph.load(write("app.py", PREAMBLE + source))
    assert type(graph.make_agent()).__name__ == agent_class
    assert graph.make_agent() is not graph.make_agent()
    assert bool(graph.providers["llm"]) == has_llm


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("class B(Agent): ...", r"several agents \(A, B\)"),
        ("del A", "define `graph`, `agent` or one subclass"),
        ("graph = 3", "`graph` must be a Graph"),
        ("A.__init__ = lambda self, menu: None", "A must work with no arguments"),
        ("graph = Graph(llm='opnai')", "line 3: llm: unknown provider"),
    ],
)
def test_a_python_file_that_gives_no_graph(write, source, message):
    with pytest.raises(ConfigError, match=rf"app\.py.*{message}"):
        Graph.load(write("app.py", PREAMBLE + source))


def test_calls_do_not_share_the_lists_of_an_agent_given_as_an_object():
    agent = Agent("Take orders.")
    agent.orders = []
    graph = Graph(agent=agent)
    graph.make_agent().orders.append("soup")
    assert graph.make_agent().orders == []


def test_an_agents_voice_settings_come_from_its_table(tmp_path):
    (tmp_path / "office.wav").touch()
    text = '[agent]\nbackground_audio = "office.wav"\npronunciations = { Nguyen = "win" }'
    (tmp_path / "g.toml").write_text(text)
    agent = Graph.load(tmp_path / "g.toml").make_agent()
    assert agent.background_audio == tmp_path / "office.wav"
    assert agent.pronunciations == {"Nguyen": "win"}
    (tmp_path / "g.toml").write_text(text.replace("office", "shop"))
    with pytest.raises(ConfigError, match="background_audio: there is no file"):
        Graph.load(tmp_path / "g.toml")
