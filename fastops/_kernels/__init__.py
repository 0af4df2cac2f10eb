"""Cython engines that walk blocks of work, and the leaves that they call."""
