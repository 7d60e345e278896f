"""Guard mutation: make each guard accept in turn, and demand that a test notices.

mutmut and cosmic-ray swap operators and constants, in either direction and in message texts too.
Neither can take out a `raise` or a `yield`, which is how these guards reject, and neither knows
which way is the accepting one. So `mutants` makes that one kind of change, with `ast`.

`scope` names the modules. `instrument` compiles every mutant into them, each behind a `switch`.
A `worker` runs tests inside a `sandbox`, and `search` decides which test meets which mutant.
"""
