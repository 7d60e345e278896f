"""What the observer is told of a plan's allowances and of its workspace."""

from probe.engine.path_rules import path_rules
from tests.probe.engine.staged import STEP, give_workspace, run_of
from tests.support.plans import allow


def test_secret_files_are_only_the_paths_of_secret_in_allowances(world):
    plan = f"[secrets.key]\n{STEP}" + allow(secret_in="s") + allow(write=world.outside)
    with run_of(world, plan + allow(secret_in="work/log") + allow(secret_in=world.out)) as run:
        assert path_rules(run).secret_files == ((f"{run.root}/work/log", 2), (str(world.out), 3))


def test_secret_files_include_an_outside_path_that_is_spelt_without_a_slash(world):
    with run_of(world, f"[secrets.key]\n{STEP}" + allow(secret_in="{plan_dir}")) as run:
        assert path_rules(run).secret_files == ((str(world.project), 0),)


def test_only_a_write_allowance_names_an_area_that_is_really_written(world):
    plan = f'forbid = ["*.lock"]\n{STEP}' + allow(attempt=world.out) + allow(write=world.outside)
    with run_of(world, plan) as run:
        names = {area.path: area.shown for area in path_rules(run).areas}
        assert (names.get(str(world.out)), names.get(str(world.outside))) == (None, "{write}/2")


def test_a_copy_workspace_hides_credentials_and_moves_the_secret_files(world):
    with run_of(world, f"[secrets.key]\n{STEP}" + allow(secret_in="./log")) as run:
        assert not path_rules(run).workspace
        give_workspace(run, relocate=lambda text: text.replace(str(world.project), "/copy"))
        run.scope.credentials.append(credential := f"{world.home}/.netrc")
        rules = path_rules(run)
        assert (rules.workspace, rules.hidden) == (True, (credential,))
        assert rules.secret_files == (("/copy/log", 0),)
