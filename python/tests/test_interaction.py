"""Ctrl-C, other threads and the progress bar."""

import io
import signal
import sys
import threading

import pytest
from posteriors import LONG_RUN_OPTIONS, REGRESSION_DATA, REGRESSION_MODEL

import essaim


class InterruptingTerminal(io.StringIO):
    """A terminal that raises SIGINT from another thread once `trigger_text` has been written."""

    def __init__(self, trigger_text):
        super().__init__()
        self.trigger_text = trigger_text

    def isatty(self):
        return True

    def write(self, text):
        if self.trigger_text and self.trigger_text in text:
            self.trigger_text = None
            threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
        return super().write(text)


@pytest.fixture(autouse=True)
def _install_sigint_handler():
    # A shell starts background jobs with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


def test_shows_progress_and_retains_draws_on_interrupt(monkeypatch):
    monkeypatch.setattr(sys, "stderr", InterruptingTerminal("left"))
    with pytest.raises(KeyboardInterrupt) as raised:
        essaim.run(REGRESSION_MODEL, REGRESSION_DATA, **LONG_RUN_OPTIONS, max_time=60)
    assert "sampling" in sys.stderr.getvalue()
    assert raised.value.fit.results["ending"] == "interrupted"
    assert raised.value.fit.draws["b"].size > 0


def test_interrupt_stops_worker_threads(monkeypatch):
    monkeypatch.setattr(sys, "stderr", InterruptingTerminal("0 of 50 runs"))
    with pytest.raises(KeyboardInterrupt):
        essaim.run_many(REGRESSION_MODEL, [REGRESSION_DATA] * 50, **LONG_RUN_OPTIONS)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("essaim")]


@pytest.mark.filterwarnings("ignore::essaim.UnreliableWarning")
def test_hides_progress_bar_without_terminal(capfd):
    assert (
        essaim.run(REGRESSION_MODEL, REGRESSION_DATA, **LONG_RUN_OPTIONS, max_time=1).results["ending"] == "time-limit"
    )
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore::essaim.UnreliableWarning")
def test_releases_gil_during_run():
    ticks, ended = [], threading.Event()

    def record_ticks():
        while not ended.wait(0.001):
            ticks.append(None)

    threading.Thread(target=record_ticks).start()
    try:
        essaim.run(REGRESSION_MODEL, REGRESSION_DATA, **LONG_RUN_OPTIONS, max_time=1, threads=1)
    finally:
        ended.set()
    # Holding the GIL between its ten callbacks, the run would allow about ten ticks.
    assert len(ticks) > 30
