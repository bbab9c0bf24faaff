<!-- A real identity provider, which ../apache-kafka runs for the tests of OAUTHBEARER. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>io.kraftd</groupId>
  <artifactId>provider</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>no.nav.security</groupId>
      <artifactId>mock-oauth2-server</artifactId>
      <version>2.1.10</version>
    </dependency>
  </dependencies>
</project>
