<?xml version="1.0" encoding="ISO-8859-1"?>
<property><name>latin1</name><value>café</value></property>
