"""Plays a scripted model behind both vendors' streaming APIs, for rehearsals at no cost."""
