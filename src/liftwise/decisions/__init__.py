"""Rules, money, health checks, planning and simulation."""
