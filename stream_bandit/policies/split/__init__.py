"""The algorithm for live traffic: every held arm gets a share of the views."""
