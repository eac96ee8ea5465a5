"""Simulated clients, which read, write and delete through a real router."""

from functools import partial
from itertools import count

from placement.testing.migration.data import key_name, value_of
from placement.testing.migration.requests import try_get, try_put
from placement.testing.migration.runtime import Runtime
from placement.vbuckets import VBucketMap
from placement.vbuckets.routing import Ask, Request, Router, Wait

DEADLINE_RESENDS = 30
"""A request's deadline, in multiples of `resend_after`."""


class Clients:
    """Each client makes one request after another. A request takes effect when its node is free."""

    def __init__(self, runtime: Runtime) -> None:
        self.served = self.timed_out = 0
        self.stopped = False
        self._runtime, self._scenario, self._random = runtime, runtime.scenario, runtime.random
        self._numbers = count(self._scenario.items + 1)
        self._newest, pause = self._scenario.old, self._scenario.settings.back_off
        self._routers = [Router(["seed"], pause=pause) for _ in range(self._scenario.clients)]
        self._idle = list(self._routers)
        for router in self._routers:
            router.adopt(self._newest)

    def begin(self) -> None:
        """Start the clients, or let them go on after they were `stopped`."""
        self.stopped = False
        while self._idle:
            self._pause(self._idle.pop(0))

    def publish(self, published: VBucketMap) -> None:
        self._newest = published
        for router in self._routers:
            self._runtime.network.transmit(partial(router.adopt, published))

    def _pause(self, router: Router) -> None:
        pause = self._random.expovariate(1 / self._scenario.client_pause)
        self._runtime.after(pause, self._new_request, router)

    def _new_request(self, router: Router) -> None:
        scenario, random = self._scenario, self._random
        is_new = random.random() < scenario.new_keys
        key = key_name(next(self._numbers) if is_new else random.randint(0, scenario.items))
        deadline = self._runtime.now + DEADLINE_RESENDS * scenario.settings.resend_after
        request = router.request(key, deadline, random.randrange(len(scenario.old.chains)))
        self._try(router, request, key, None)

    def _try(self, router: Router, request: Request, key: bytes, hint: VBucketMap | None) -> None:
        runtime = self._runtime
        if self.stopped:
            self._idle.append(router)
            return
        step = request.next(runtime.now, hint)
        if isinstance(step, Wait):
            runtime.after(step.until - runtime.now, self._try, router, request, key, None)
        elif not isinstance(step, Ask):
            self.timed_out += 1
            self._pause(router)
        else:
            runtime.when_free(step.node, self._arrive, router, request, key, step)

    def _arrive(self, router: Router, request: Request, key: bytes, ask: Ask) -> None:
        runtime = self._runtime
        if self.stopped:
            self._idle.append(router)
        elif ask.node in runtime.running and self._serve(ask, key):
            self.served += 1
            self._pause(router)
        else:
            hint = self._newest if self._random.random() < 0.5 else None
            runtime.after(self._scenario.latency[1], self._try, router, request, key, hint)

    def _serve(self, ask: Ask, key: bytes) -> bool:
        runtime, scenario, chance = self._runtime, self._scenario, self._random.random
        name, vbucket, kind = ask.node, ask.vbucket, chance()
        runtime.oracle.check_node(name, vbucket)
        purge = runtime.running[name].purge
        if chance() < scenario.purges:
            runtime.call(name, purge, vbucket, runtime.now)
        if name not in runtime.running:
            return False
        if kind < 0.3:
            return try_get(runtime, name, vbucket, key)
        value = None if kind < 0.45 else value_of(next(self._numbers), scenario.value_bytes)
        durable = chance() >= scenario.unflushed_writes
        return try_put(runtime, name, vbucket, key, value, durable)
