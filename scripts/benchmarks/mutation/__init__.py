"""Guard mutation.

mutmut and cosmic-ray swap operators and constants, in either direction and in message texts too.
Neither can take out a `raise` or a `yield`, which is how these guards reject, and neither knows
which way is the accepting one. So `mutants` makes that one kind of change, with `ast`.
"""
