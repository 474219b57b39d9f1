<?xml version="1.0" encoding="UTF-8"?>
<?xml-stylesheet type="text/xsl" href="configuration.xsl"?>
<!DOCTYPE configuration [<!ENTITY domain "example.test">]>
<!-- Every form that Hadoop's Configuration takes. `expected.txt` is Java's reading of this directory. -->
<configuration xmlns:xi="http://www.w3.org/2001/XInclude">
  <property><name>fs.default.name</name><value>hdfs://${cluster}</value></property>
  <property><name>cluster</name><value>prod-ns</value><description>Not the value</description></property>
  <property>
    <name>
      trimmed
    </name>
    <value>
      one,
      two
    </value>
  </property>
  <property name="attributes" value="short form"/>
  <property><value>value first</value><name>order</name></property>
  <property><name>text</name><value>a &amp; <![CDATA[<b>]]><!-- c --> &#233;世界 &domain;</value></property>
  <property><name>twice</name><value>first</value></property>
  <property><name>twice</name><value>second</value></property>
  <property><name>replaced</name><value>core</value></property>
  <property><name>kept.by.empty</name><value>core</value></property>
  <property><name>replaced.by.blank</name><value>core</value></property>
  <property><name>replaced.by.empty.attribute</name><value>core</value></property>
  <property><name>final</name><value>core</value><final>true</final></property>
  <property name="final.attribute" value="core" final="true"/>
  <property><name>final.misspelt</name><value>core</value><final> true </final></property>
  <property><name>final.unset</name><final>true</final></property>
  <property><value>no name</value></property>
  <configuration><property><name>nested</name><value>yes</value></property></configuration>

  <property><name>variable.later</name><value>${replaced}/${twice}</value></property>
  <property><name>variable.nested</name><value>${host.${cluster}}:8020</value></property>
  <property><name>host.prod-ns</name><value>nn1.&domain;</value></property>
  <property><name>variable.unset</name><value>${cluster} ${unset} ${cluster}</value></property>
  <property><name>variable.self</name><value>${cluster}${variable.self}</value></property>
  <property><name>variable.malformed</name><value>${} ${a b} $cluster ${cluster} ${</value></property>
  <property><name>variable.old.name</name><value>${fs.default.name}/tmp</value></property>
  <property>
    <name>variable.environment</name>
    <value>${env.CARGO_PKG_NAME} ${env.TRUNKLINE_UNSET-a} ${env.TRUNKLINE_UNSET:-b} ${env.CARGO_PKG_NAME:-c}</value>
  </property>

  <property><name>included.after</name><value>core</value></property>
  <xi:include href="parts/first.xml">
    <xi:fallback><property><name>fallback.unused</name><value>yes</value></property></xi:fallback>
  </xi:include>
  <property><name>included.before</name><value>core</value></property>
  <xi:include href="absent.xml">
    <xi:fallback><property><name>fallback.used</name><value>yes</value></property></xi:fallback>
  </xi:include>
  <xi:include href="absent.xml"><xi:fallback/></xi:include>
</configuration>
