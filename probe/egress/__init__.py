"""Stands between the children and every host: names them, answers for them, and holds keys."""
