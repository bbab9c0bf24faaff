<!-- Aiven's plug-in for tiered storage, with its back end for a directory. ../../apache-kafka downloads it. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.kraftd</groupId>
  <artifactId>plug-in</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>io.aiven</groupId>
      <artifactId>tiered-storage-for-apache-kafka-core</artifactId>
      <version>1.0.0</version>
    </dependency>
    <dependency>
      <groupId>io.aiven</groupId>
      <artifactId>tiered-storage-for-apache-kafka-storage-filesystem</artifactId>
      <version>1.0.0</version>
    </dependency>
  </dependencies>
</project>
