"""This installation of Ark: its folder, settings, key files, and the homes that it knows."""
