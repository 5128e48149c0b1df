"""Clients for the services that perfutils talks to."""
