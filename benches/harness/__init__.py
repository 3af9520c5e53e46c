"""Runs Waybill beside its peers, on one machine and one real Kafka, and compares them."""
