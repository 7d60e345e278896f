"""A run that waits in its journey until the test lets it go on."""

from tests.support.plans import acting, child, step
from tests.support.world import eventually


def start(world, *flags, then=(), **options):
    db = acting("attest:logs=logs", "release", "listen", "ready", "stay")
    client = acting("touch:work/waiting", f"until:{world.outside}/go", *then)
    text = child("db", db, sinks=["logs"]) + step(command=client)
    plan = world.write("plan.toml", f'version = 1\nname = "test"\n{text}')
    runner = world.start("run", plan, *flags, **options)
    eventually(lambda: list(world.tmp.glob("gp-*/work/waiting")))
    return runner


def resume(world, runner):
    (world.outside / "go").touch()
    return world.finish(runner)


def successes(world):
    """Every file, whole or partial, that claims a success."""
    files = [path for top in (world.store, world.out) for path in top.rglob("*") if path.is_file()]
    return [path for path in files if b'"status": "success"' in path.read_bytes()]
