"""Compilation, threads, files, options and start-up. Nothing here knows of lidars."""
