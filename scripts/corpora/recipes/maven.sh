# The Java project under Maven, with Debian's plugins and JUnit in ~/.m2.
# after: java
# debian: maven

fetch() {
    # All that these depend on, whether or not the machine has it, but only Java's libraries.
    debian $(apt-get --simulate -o Dir::State::status=/dev/null --no-install-recommends install \
        libmaven-compiler-plugin-java=3.10.1-2 libmaven-resources-plugin-java=3.3.0-1 \
        libmaven-jar-plugin-java=3.3.0-2 libsurefire-java=2.22.3-2 junit4=4.13.2-3 |
        awk '$1 == "Inst" && $2 ~ /-java$|^junit/ { print $2 }')
}

build() {
    rm -rf ~/.m2 && mkdir ~/.m2
    find /tmp/debian -type l -lname '/*' -exec sh -c 'ln -sfn "/tmp/debian$(readlink "$1")" "$1"' - {} \;
    find /tmp/debian -xtype l -delete
    cp -rL /tmp/debian/usr/share/maven-repo ~/.m2/repository
    put ~/.m2/settings.xml <<'EOF'
<settings><servers><server>
  <id>releases</id><username>corpus</username><password>made-up-maven-token</password>
</server></servers></settings>
EOF
    project notes-maven
    cp -r ../notes/src .
    put src/test/java/NotesTest.java <<'EOF'
public class NotesTest {
    @org.junit.Test
    public void keepsText() throws Exception {
        org.junit.Assert.assertEquals("Hello", Notes.throughFile("Hello"));
    }
}
EOF
    put pom.xml <<'EOF'
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.example</groupId><artifactId>notes</artifactId><version>1.0</version>
  <properties>
    <maven.compiler.source>17</maven.compiler.source>
    <maven.compiler.target>17</maven.compiler.target>
  </properties>
  <dependencies>
    <dependency>
      <groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version><scope>test</scope>
    </dependency>
  </dependencies>
  <build><plugins>
    <plugin><artifactId>maven-resources-plugin</artifactId><version>3.3.0</version></plugin>
    <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.10.1</version></plugin>
    <plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin>
    <plugin><artifactId>maven-jar-plugin</artifactId><version>3.3.0</version></plugin>
  </plugins></build>
</project>
EOF
    commit target
}
