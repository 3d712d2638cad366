"""The load generator that `--websockets` starts. It shares no code with either server."""

import contextlib
import json
import selectors
import socket

import workload as w
from meter import Call, Trial, now, pin
from wsproto import ConnectionType, WSConnection, events

_CONNECT_TIMEOUT = 20


class Client:
    def __init__(self, call: Call, port: int, index: int) -> None:
        self._call, self._answered = call, False
        self.socket = socket.create_connection(("127.0.0.1", port), _CONNECT_TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._protocol = WSConnection(ConnectionType.CLIENT)
        target = f"/ws?sample_rate={w.RATE_IN}&index={index}"
        self._send(events.Request(host=f"127.0.0.1:{port}", target=target))
        while not self._answered:
            self.read()

    def deliver(self, number: int) -> None:
        self._send(events.BytesMessage(self._call.frame(number)))

    def read(self) -> None:
        if not (data := self.socket.recv(1 << 16)):
            raise ConnectionError("the server closed a call")
        self._protocol.receive_data(data)
        for event in self._protocol.events():
            if isinstance(event, events.BytesMessage):
                self._call.play(len(event.data) / 2 / w.RATE_IN)
            elif isinstance(event, events.TextMessage):
                self._answered = True
            elif isinstance(event, events.Ping):
                self._send(event.response())
            elif isinstance(event, events.CloseConnection | events.RejectConnection):
                raise ConnectionError(f"the server ended a call: {event}")

    def wait_for_close(self) -> None:
        with contextlib.suppress(OSError):
            while self.socket.recv(1 << 16):
                pass

    def _send(self, event: events.Event) -> None:
        self.socket.sendall(self._protocol.send(event))


def converse(trial: Trial, clients: list[Client]) -> None:
    selector = selectors.DefaultSelector()
    for client in clients:
        selector.register(client.socket, selectors.EVENT_READ, client)
    for tick, (due, number, indexes) in enumerate(trial.ticks()):
        if not tick:
            print(json.dumps(trial.origin), flush=True)
        while True:
            for key, _ in selector.select(max(0.0, due - now())):
                key.data.read()
            if now() >= due:
                break
        for index in indexes:
            clients[index].deliver(number)


def main() -> None:
    parser = w.trial_parser(__doc__)
    parser.add_argument("--port", type=int, required=True)
    args, _ = parser.parse_known_args()
    pin(args.callers_core)
    trial = Trial(args)
    clients = [Client(call, args.port, index) for index, call in enumerate(trial.calls)]
    dropped = {"stopped_early": True}
    with contextlib.suppress(ConnectionError):
        converse(trial, clients)
        dropped = {}
    result = trial.spoken() | dropped | {"callers_cpu_share": trial.cost()["cpu_share"]}
    print(json.dumps(result), flush=True)
    # The calls stay open until the server has judged its side and gone.
    clients[0].wait_for_close()


if __name__ == "__main__":
    main()
