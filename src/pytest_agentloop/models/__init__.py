"""The protocol between agents and a model, with Claude and the scripted model behind it."""
