from synth import clock


def test_it_stands_still_during_a_pause_and_goes_on_from_there(monkeypatch):
    seconds = [10.0]
    monkeypatch.setattr(clock, "source", lambda: seconds[0])
    monkeypatch.setattr(clock, "_paused", 0.0)
    with clock.paused():
        seconds[0] = 50.0
        assert clock.now() == 10
    seconds[0] = 51.0
    assert clock.now() == 11
