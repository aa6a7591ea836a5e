"""Drivers whose machines are files. Any release can load them."""

from pathlib import Path


class Folders:
    """A driver whose machines are files in a folder for each deployment."""

    def __init__(self, context):
        self.home = Path(context.options["root"], context.deployment)

    async def provision(self, machine):
        self.home.mkdir(exist_ok=True)
        (self.home / machine.id).touch()
        return f"{machine.id}.invalid"

    async def probe(self, machine):
        pass

    async def destroy(self, machine):
        (self.home / machine.id).unlink(missing_ok=True)

    async def list(self, recorded):
        return [file.name for file in self.home.glob("*")]


class Unlabelled(Folders):
    """It has no inventory, and destroys whatever it is told to."""

    async def destroy(self, machine):
        for file in self.home.parent.glob(f"*/{machine.id}"):
            file.unlink()

    async def list(self, recorded):
        return [machine.id for machine in recorded]
