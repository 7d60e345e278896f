"""Bridges App Workers and agents over WebSockets. It attests the role `logs`."""
