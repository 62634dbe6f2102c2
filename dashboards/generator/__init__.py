"""Writes the Grafana dashboards in dashboards/json."""
