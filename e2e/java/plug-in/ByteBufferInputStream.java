package org.apache.kafka.common.utils;

import java.io.FilterInputStream;
import java.nio.ByteBuffer;

/** The plug-in was compiled against a Kafka that had this class here. Kafka 4.4 has it among its internals. */
public final class ByteBufferInputStream extends FilterInputStream {
    public ByteBufferInputStream(ByteBuffer buffer) {
        super(new org.apache.kafka.common.utils.internals.ByteBufferInputStream(buffer));
    }
}
