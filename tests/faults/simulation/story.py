"""One seed: some weeks of bad weather and busy users, then calm, and the reckoning."""

from collections import Counter

from silo.model.base import DAY, HOUR, MINUTE
from silo.model.datasets import Version
from tests.faults.simulation.deployment import Deployment
from tests.faults.simulation.origins import Origins, shrink
from tests.faults.simulation.people import NAMES, People
from tests.faults.simulation.promises import Broken, Promises, require
from tests.faults.simulation.scheduler import START

VISITS = 6


def simulate(seed, show=None):
    """Raises `Broken` if a promise is. Returns counts of what happened."""
    with Deployment(seed) as deployment:
        try:
            return _live_through(deployment)
        except Broken as broken:
            broken.add_note(f"To see it: python -m tests.faults.simulation {seed} --trace")
            raise
        finally:
            for at, who, what in deployment.weather.trace if show else ():
                show(f"{at - START:12.3f}  {who}  {what}")


def _live_through(deployment):
    shrink(deployment.patch)
    scheduler, weather, random = deployment.scheduler, deployment.weather, deployment.random
    origins = Origins(deployment)
    promises = Promises(deployment, origins)
    people = People(deployment, origins, promises)

    def wait(seconds):
        """Agents look in now and then, more often at first."""
        end, pause = scheduler.now + seconds, 4 * MINUTE
        while scheduler.now < end:
            deployment.run(min(end, scheduler.now + pause))
            if deployment.next_due("Cache") < end:
                people.wake_agents(0)
            pause *= 3

    weather.worsen()
    for _ in range(VISITS):
        people.arrive()
        # Left to chance, nobody would come in the very minute of a collection.
        collection = -(-deployment.next_due("Dataset") // MINUTE) * MINUTE - scheduler.now - 0.5
        gaps = [5, 2 * MINUTE, 3 * HOUR, 4 * DAY, 4 * DAY]
        wait(random.choice(gaps + [collection] * 4 * (0 < collection < 8 * DAY)))
    weather.clear()
    wait(4 * DAY)
    _check_usable(deployment, people)
    wait(16 * DAY)
    promises.check_settled()
    require(not (missed := promises.unfollowed()), f"a follower gets each version: {missed}")
    counts = {"requests": weather.calls, "stray objects": len(promises.litter())}
    return Counter(counts) + weather.struck + people.done + promises.seen


def _check_usable(deployment, people):
    """Whatever happened to a dataset, an import of it now goes through."""
    if deployment.next_due("Dataset") <= deployment.scheduler.now + MINUTE:
        deployment.run(deployment.scheduler.now + 2 * MINUTE + 30)  # Past a collection.
    started = people.from_bucket(NAMES[0])
    deployment.run(deployment.scheduler.now + 30)
    state = deployment.cloud.table.get(Version, id=started.version_id).state
    require(state == "stored", f"in calm weather an import is stored, not {state}")
