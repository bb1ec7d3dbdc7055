"""Decides which faults strike. Each seed has a climate of its own, so rare mixtures come up."""

from collections import Counter

from botocore.exceptions import ReadTimeoutError

from tests.faults.simulation.aws import refusal

RATES = {
    "throttled": 0.02,
    "reply lost": 0.01,
    "repeated by boto3": 0.02,
    "death": 0.01,
    "stall": 0.03,
    "partial": 0.1,
    "conflict": 0.1,
    "lagging index": 0.3,
    "dropped": 0.2,
    "duplicated": 0.4,
    "delayed": 0.3,
    "source down": 0.1,
    "source refuses": 0.03,
    "source corrupts": 0.1,
}
"""The most that a climate has of each, as a share of the chances."""


class Weather:
    def __init__(self, scheduler, random):
        self.scheduler, self._random = scheduler, random
        self.rates, self.struck, self.calls, self.trace = {}, Counter(), 0, []

    def worsen(self):
        choose = self._random.choice
        self.rates = {fault: most * choose([0, 0.2, 1]) for fault, most in RATES.items()}

    def clear(self):
        self.rates = {}

    def strikes(self, fault):
        process = self.scheduler.current
        if not process or self._random.random() >= self.rates.get(fault, 0):
            return False
        self.struck[fault] += 1
        self.note(f"! {fault}")
        return True

    def call(self, what, effect, repeatable=True):
        """One request: time passes before and after its effect, and either half may go wrong."""
        process = self.scheduler.current
        self.calls += 1
        self._travel(process)
        if self.strikes("throttled"):
            process.hit = True
            raise refusal("ThrottlingException")
        self.note(what)
        result = effect()
        if repeatable and self.strikes("repeated by boto3"):
            self._travel(process)
            result = effect()
        if self.strikes("reply lost"):
            process.hit = True
            raise ReadTimeoutError(endpoint_url="https://aws.invalid")
        return result

    def note(self, what):
        process = self.scheduler.current
        self.trace.append((self.scheduler.now, process and process.name, what))

    def _travel(self, process):
        mortal = process and process.ends_at < float("inf")
        if mortal and self.strikes("death"):
            self.scheduler.die()
        slow = self._random.choice([1, 5, 20, 200, 800]) if self.strikes("stall") else 0.04
        self.scheduler.sleep(slow * self._random.random())
