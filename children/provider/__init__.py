"""A scripted model behind the streaming wires of both vendors, for rehearsals at no cost."""
