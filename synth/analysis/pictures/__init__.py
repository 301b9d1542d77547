"""Fabrics, schedules and charts as SVG."""
