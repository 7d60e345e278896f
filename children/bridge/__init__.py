"""The WebSocket bridge between App Workers and agents. It attests the role `logs`."""
