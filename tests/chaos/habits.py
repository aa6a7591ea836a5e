"""How every client behaves: it sends some commands twice at once, and abandons some of what it holds."""

import asyncio
import itertools


class Habits:
    def __init__(self, random):
        self.random = random
        self.finishing = False
        """True in a calm, when nobody starts anything new."""
        self._names = (f"k{number}" for number in itertools.count())

    def new_name(self):
        return next(self._names)

    def chance(self, probability):
        return self.random.random() < probability

    async def keyed(self, caller, rival, name, key_also_in=None, /, **fields):
        """Send a command under a new key, sometimes twice at once. Return an answer that succeeded."""
        fields["key"] = self.new_name()
        if key_also_in:
            fields[key_also_in] = fields["key"]
        return await self._send(caller, rival, name, fields)

    async def submit_together(self, caller, rival, tasks):
        """Like `keyed`, with a key for each task. Return the tasks."""
        inputs = [fields | dict.fromkeys(("key", "body"), self.new_name()) for fields in tasks]
        answer = await self._send(caller, rival, "submitTasks", {"inputs": inputs})
        return [payload["task"] for payload in answer["payloads"]]

    async def _send(self, caller, rival, name, fields):
        senders = [caller, rival] if self.chance(0.25) else [caller]
        calls = await asyncio.gather(*(sender.insist(name, **fields) for sender in senders))
        return next((call.answer for call in calls if call.succeeded), None)

    async def hold(self):
        """Keep something for a moment. Return False to abandon it to its expiry."""
        await asyncio.sleep(self.random.uniform(0, 0.2))
        return self.chance(0.97)
