"""The resources that come with replay. Each is one file, over `replay.engine.world.resource`."""
