"""Prepares the open data that the shipped model is trained on. No part of the installed package."""
