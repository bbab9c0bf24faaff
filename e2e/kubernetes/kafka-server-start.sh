#!/usr/local/bin/sh
# Stands in for the script of this name in apache/kafka, with flags that start the JVM quickly in little memory.
# shellcheck shell=sh disable=SC2086
exec java ${KAFKA_HEAP_OPTS:--Xmx256m} -XX:TieredStopAtLevel=1 -XX:+UseSerialGC $KAFKA_LOG4J_OPTS $KAFKA_OPTS \
  -cp '/opt/kafka/libs/*' kafka.Kafka "$@" $TEST_OVERRIDES
