"""Scenes, drives and the engines that step them. gkjax has no physics of its own."""
